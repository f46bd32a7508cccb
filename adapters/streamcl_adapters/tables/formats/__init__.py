"""Each kind of file as rows of text, so that one reader decides what every cell means."""
