"""The reference stack: which detectors, health and fusion run, and how they are connected."""
