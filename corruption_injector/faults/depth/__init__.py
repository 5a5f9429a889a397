"""Faults of depth cameras, on their images."""
