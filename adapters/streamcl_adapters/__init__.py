"""Readers that bring outside data to streamcl."""
