"""From a run of map pixels to a frame's samples."""
