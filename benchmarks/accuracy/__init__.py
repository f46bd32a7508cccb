"""Accuracy, uncertainty and sensor health on real data. docs/accuracy.md has the results."""
