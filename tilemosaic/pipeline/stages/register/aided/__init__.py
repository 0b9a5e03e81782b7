"""What navigation, ground control and the user's repairs add to the pictures."""
