"""Files that survive a crash: atomic writes, archives, write-ahead logs and the state folder."""
