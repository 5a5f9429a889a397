"""Components, and the one loop that drives them over recorded messages."""
