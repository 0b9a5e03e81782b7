"""The Zarr store: its layout, its tiles, and the receipts that say what is done."""
