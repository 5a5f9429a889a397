"""The injector node."""
