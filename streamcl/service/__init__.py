"""The long-running service.

    server -> dispatcher -> lanes -> core -> keeper -> reply
    sockets   who may ask   turns    models  the disk

One thread runs all of it, a short step at a time, so that a prediction never waits for long.
The keeper has a thread for the disk, and the lanes have a few for work that cannot be cut short.
"""
