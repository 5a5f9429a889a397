"""Readers of the benchmarks' label and result files."""
