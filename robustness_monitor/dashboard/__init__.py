"""The live page and the static report."""
