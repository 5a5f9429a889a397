"""Checks between the motion sensors: a gyro, the wheels and a fix, each against the others."""
