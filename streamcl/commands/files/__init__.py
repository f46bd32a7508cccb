"""The commands that read a file or a bag. Each imports what is heavy only once it runs."""
