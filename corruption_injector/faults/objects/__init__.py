"""Faults that act on objects: in the sensors' data, and in object lists."""
