"""Replay in which the clock waits for the nodes that listen."""
