"""Faults in delivery and in stamps."""
