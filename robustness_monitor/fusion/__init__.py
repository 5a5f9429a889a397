"""Weighting rules, association across sources, and the score-level benchmark."""
