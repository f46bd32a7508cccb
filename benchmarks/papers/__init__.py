"""The protocols of the two papers. docs/papers.md has the results."""
