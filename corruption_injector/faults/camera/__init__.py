"""Faults in images."""
