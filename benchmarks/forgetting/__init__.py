"""Is the forgetting measure true, quiet and cheap? docs/forgetting.md has the results."""
