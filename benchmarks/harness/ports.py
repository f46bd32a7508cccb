"""Loopback ports for servers that are told their port before they start, or that restart."""

import socket
import weakref


def reserve_port(owner):
    """A port that the system gives to nobody else for as long as `owner` is alive.

    It is held by a socket that is bound and never listens. Linux then leaves the port out when it
    picks one, refuses connections to it, and lets a server that sets SO_REUSEADDR listen on it.
    """
    holder = socket.socket()
    weakref.finalize(owner, holder.close)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder.getsockname()[1]
