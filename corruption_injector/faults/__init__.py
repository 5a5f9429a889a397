"""The fault catalogue. Importing a family's module registers its faults."""

from . import calibration, noise, sparsity, timing, weather

__all__ = ["calibration", "noise", "sparsity", "timing", "weather"]
