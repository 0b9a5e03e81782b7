"""Navigation as a prior on the pose graph."""
