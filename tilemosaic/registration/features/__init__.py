"""Registration by features: for stills with little overlap, any rotation and no useful order."""
