"""The score-level benchmark: one yes-or-no question, and one score and uncertainty from each sensor."""
