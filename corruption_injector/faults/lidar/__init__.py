"""Faults in range sensors."""
