"""Pairs detections with labels, finds each frame's faults, and keeps the scores."""
