from tilemosaic.cli import main

main()
