"""A TCP relay on loopback that can go silent, as a NAT or a radio link does: with no reset."""

import selectors
import socket
import threading


class Relay:
    """Forwards each connection to `target`, an endpoint such as tcp://127.0.0.1:5555."""

    def __init__(self, target):
        self._target = "127.0.0.1", int(target.rpartition(":")[2])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.endpoint = f"tcp://127.0.0.1:{self._listener.getsockname()[1]}"
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._peers = {}  # None for a socket whose bytes go nowhere.
        self._is_up = self._is_running = True
        self._lock = threading.Lock()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._is_running = False
        self._thread.join()
        for each in (*self._peers, self._listener, self._selector):
            each.close()

    def silence(self, new_ones_too=False):
        """The open connections never carry anything again."""
        with self._lock:
            self._peers = dict.fromkeys(self._peers)
            self._is_up = not new_ones_too

    def heal(self):
        """New connections work again."""
        self._is_up = True

    def _run(self):
        while self._is_running:
            for key, _ in self._selector.select(0.02):
                with self._lock:
                    if key.fileobj is self._listener:
                        self._accept()
                    elif key.fileobj in self._peers:
                        self._forward(key.fileobj)

    def _accept(self):
        near, far = self._listener.accept()[0], None
        try:
            far = socket.create_connection(self._target) if self._is_up else None
        except ConnectionError:
            near.close()
            return
        for one, other in ((near, far), (far, near)):
            if one is not None:
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._peers[one] = other
                self._selector.register(one, selectors.EVENT_READ)

    def _forward(self, source):
        peer = self._peers[source]
        try:
            if data := source.recv(1 << 16):
                if peer is not None:
                    peer.sendall(data)
                return
        except ConnectionError:
            pass
        for each in filter(None, (source, peer)):
            del self._peers[each]
            self._selector.unregister(each)
            each.close()
