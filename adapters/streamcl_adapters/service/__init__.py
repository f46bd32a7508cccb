"""Delivers samples to a running service, each exactly once."""
