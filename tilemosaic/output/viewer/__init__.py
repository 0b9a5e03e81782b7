"""A local page to pan, zoom, measure, and check a spot against its raw frames."""
