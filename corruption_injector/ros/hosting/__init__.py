"""Runs a user's stack on a private domain, and plays messages into it."""
