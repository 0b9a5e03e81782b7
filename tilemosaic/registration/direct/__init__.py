"""Dense registration: each frame against a running map, and submaps against each other."""
