"""The static report on a sweep or a run."""
