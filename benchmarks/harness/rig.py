"""The whole service but for its sockets, in the test's own process."""

import json
import threading
from contextlib import ExitStack
from pathlib import Path

import msgspec

from benchmarks.harness.samples import SMALL, fingerprint
from benchmarks.harness.service import compile_kernels, eventually
from streamcl.service.calls import Sender
from streamcl.service.config import Config
from streamcl.service.dispatcher import Dispatcher
from streamcl.service.folder_store import FolderStore
from streamcl.storage.state_folder import owning


class Rig:
    """Leaving it is a crash, unless `stop` came first. Settings are as in the config file."""

    def __init__(self, state, **settings):
        settings = {"defaults": {"options": SMALL}} | settings
        settings["state"] = str(state)
        self.config = msgspec.convert(settings, Config, dec_hook=lambda _, text: Path(text))
        self.events = []
        self._wakeup = threading.Event()
        self._stack = ExitStack()

    def __enter__(self):
        compile_kernels()
        with ExitStack() as stack:
            stack.enter_context(owning(self.config.state))
            store = FolderStore(self.config.state, self.config.storage.sync)
            self.dispatcher = Dispatcher(self.config, store, self._wakeup.set, self.events.append)
            self.dispatcher.recover()
            self.dispatcher.is_ready = True
            stack.callback(self.dispatcher.close)
            stack.callback(self.drain)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *exception):
        self._stack.close()

    def crash_and_restart(self):
        self.__exit__()
        self.__enter__()

    def stop(self):
        self.dispatcher.stop(self._wait)

    def drain(self):
        self.dispatcher.drain(self._wait)

    def send(self, request, peer=b"peer", role="admin"):
        """Hand over a request or a frame. The list that is returned will receive its reply."""
        replies = []
        frame = request if isinstance(request, bytes) else json.dumps(request).encode()
        sender = Sender(peer, role, lambda body: replies.append(_decoded(body)))
        self.dispatcher.receive(sender, frame, "default")
        return replies

    def ask(self, request=None, /, role="admin", **fields):
        replies = self.send(fields if request is None else request, role=role)
        self.drain()
        (reply,) = replies
        return reply

    def ok(self, op, **fields):
        reply = self.ask(op=op, **fields)
        assert reply["ok"], reply
        return reply

    def refused(self, code, op, **fields):
        """Returns the message."""
        reply = self.ask(op=op, **fields)
        assert reply.get("error", {}).get("code") == code, reply
        return reply["error"]["message"]

    def work_until(self, condition):
        return eventually(lambda: self.drain() or condition())

    def model(self, name="default"):
        return self.dispatcher.registry.loaded[name].model

    def fingerprint(self, name="default"):
        return fingerprint(self.model(name))

    def view(self):
        return self.dispatcher.view()

    def _wait(self, timeout_s):
        self._wakeup.wait(timeout_s)
        self._wakeup.clear()


def _decoded(body):
    return json.loads(body) if body[:1] == b"{" else msgspec.msgpack.decode(body)
