"""Notices a sick sensor from its own data, without being told."""
