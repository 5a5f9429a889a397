"""Faults in mounts and in camera intrinsics."""
