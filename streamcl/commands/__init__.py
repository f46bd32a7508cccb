"""The `streamcl` command line: a module for each command. None loads the learner until it runs."""

import sys

if sys.version_info < (3, 11):
    sys.exit("error: the streamcl command needs Python 3.11 or later; only Client runs on 3.10")
