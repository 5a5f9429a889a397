"""Bags: reading, writing, surveying, corrupting and rebuilding."""
