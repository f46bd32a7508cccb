"""Is the forgetting measure true, quiet and cheap? docs/benchmarks.md has the results."""
