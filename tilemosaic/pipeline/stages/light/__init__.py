"""The light stage: a sensor's shading, and each frame's exposure."""
