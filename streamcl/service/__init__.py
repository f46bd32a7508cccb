"""The long-running service.

    transport -> dispatcher -> scheduler -> core.operations -> group_commit -> reply

One thread runs all of it, a short step at a time, so that a prediction never waits for long.
Group commit has a thread for the disk, the registry one for loading, and the scheduler a few for
work that cannot be cut short.
"""
