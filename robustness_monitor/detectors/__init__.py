"""Detectors: two without weights, models from a hub and users' own. They see nothing but sensor data."""
