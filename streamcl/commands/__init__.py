"""The `streamcl` command line: a module for each command. None loads the learner until it runs."""
