"""A labelled drive down a street, generated from a seed."""
