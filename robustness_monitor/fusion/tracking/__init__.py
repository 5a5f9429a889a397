"""Fusion with a memory: tracks, late messages, and each source's delay and mount error."""
