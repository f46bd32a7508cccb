"""Runs the command line as `python -m streamcl.commands`."""

from streamcl.commands.main import main

if __name__ == "__main__":
    main()
