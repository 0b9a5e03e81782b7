"""Which pixels of a picture show the scene."""
