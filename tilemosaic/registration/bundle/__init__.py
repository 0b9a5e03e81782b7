"""Pinhole cameras over uneven ground: tie points, bundle adjustment, heights and control."""
