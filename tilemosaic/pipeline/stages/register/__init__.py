"""The registration stage: from frames to poses."""
