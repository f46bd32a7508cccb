"""Files that survive a crash: atomic writes, array archives, journals and the state folder."""
