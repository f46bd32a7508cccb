"""Each kind of file as blocks of Arrow columns."""
