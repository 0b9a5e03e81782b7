"""Illumination: shading, stripes and exposure."""
