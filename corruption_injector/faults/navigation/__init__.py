"""Faults of the sensors that a robot finds its way by."""
