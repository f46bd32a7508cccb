"""Delivers a file's samples to a running service, each exactly once however often it is fed."""
