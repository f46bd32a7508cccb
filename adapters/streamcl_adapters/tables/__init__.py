"""Reads tables, in whatever format they were saved, as samples."""
