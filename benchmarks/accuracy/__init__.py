"""Accuracy, uncertainty and sensor health on real data. docs/benchmarks.md has the results."""
