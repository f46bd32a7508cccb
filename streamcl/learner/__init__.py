"""The Bayesian network and everything it learns with. Nothing here does I/O or reads a clock."""
