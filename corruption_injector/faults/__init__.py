"""The faults: a registry, and one module per family."""
