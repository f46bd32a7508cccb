"""Compilation, vector instructions and array helpers, which know nothing of a model."""
