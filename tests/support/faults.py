"""Drives senders through a real service's faults, and checks what each one's model has learned.

Each chunk of samples has a class of its own, so the model's classes show any loss or repeat.
A sender has:

    model                   the name of the model that it teaches
    replays                 whether it teaches a dropped model's successor all that it ever had
    send(label, count)      hand over so many samples of that class
    drain(is_learned)       return once `is_learned()`, doing whatever delivery needs
    await_discarded(count)  return once it has reported so many more as discarded
    restart()               kill -9, and begin again
"""

import random
import resource
import time
from collections import Counter
from functools import partial

from benchmarks.harness.samples import SMALL
from benchmarks.harness.service import eventually

FAULTS = ("freeze", "discard", "roll_back", "drop", "fail_storage", "kill")
_REFUSING_S = 0.3  # Long enough for most senders to meet a fault, and no check depends on it.


class Faults:
    def __init__(self, service, senders, seed):
        self._service, self._senders, self._random = service, senders, random.Random(seed)
        self._sent = Counter()
        self._expected = {sender.model: Counter() for sender in senders}

    def run(self):
        """Every fault once, in an order and with chunks that the seed chooses."""
        self._each("create", kind="classifier", options=SMALL)
        for fault in self._random.sample(FAULTS, len(FAULTS)):
            self._send()
            getattr(self, fault)()
            self._check()

    def freeze(self):
        self._each("freeze")
        self._send()
        self._restart_some()
        self._each("freeze", frozen=False)

    def discard(self):
        self._check()
        self._each("freeze", discard=True)
        count = self._send(is_learned=False)
        for sender in self._senders:
            sender.await_discarded(count)
        self._each("freeze", frozen=False)

    def roll_back(self):
        """As the docs advise: what was kept during the freeze is learned after it."""
        self._check()
        tasks = self._each("boundary", task=f"task{len(self._sent)}")
        before = {model: Counter(counts) for model, counts in self._expected.items()}
        self._send()
        self._check()
        self._each("freeze")
        self._expected = before
        self._send()
        time.sleep(_REFUSING_S)
        for sender, reply in zip(self._senders, tasks, strict=True):
            self._ok("rollback", sender.model, to=reply["snapshot"])
        self._each("freeze", frozen=False)

    def drop(self):
        self._check()
        self._each("drop")
        self._expected = {
            each.model: Counter(self._sent if each.replays else ()) for each in self._senders
        }
        self._send()

    def fail_storage(self):
        pid = self._service.process.pid
        _, hard = resource.prlimit(pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, hard))
        self._send()
        self._restart_some()
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (hard, hard))

    def kill(self):
        time.sleep(self._random.uniform(0, 0.2))
        self._service.kill()
        self._send()
        self._service.start()

    def learned(self, model):
        classes = self._service.ask({"op": "status", "model": model})["classes"]
        return Counter({each["label"]: each["count"] for each in classes})

    def _send(self, is_learned=True):
        label, count = f"chunk{len(self._sent)}", self._random.choice([1, 7, 40, 300, 620])
        self._sent[label] = count
        for sender in self._senders:
            sender.send(label, count)
            self._expected[sender.model][label] = count * is_learned
        return count

    def _restart_some(self):
        time.sleep(_REFUSING_S)
        for sender in self._senders:
            if self._random.random() < 0.5:
                sender.restart()

    def _check(self):
        for sender in self._senders:
            expected = +self._expected[sender.model]
            sender.drain(partial(self._has, sender.model, expected.total()))
            assert self.learned(sender.model) == expected, sender.model

    def _has(self, model, count):
        return self.learned(model).total() >= count

    def _each(self, op, **fields):
        return [self._ok(op, sender.model, **fields) for sender in self._senders]

    def _ok(self, op, model, **fields):
        """A model resumes up to a second after its storage does."""

        def final_reply():
            reply = self._service.ask({"op": op, "model": model, **fields})
            return (reply["ok"] or not reply["error"]["retry"]) and reply

        reply = eventually(final_reply)
        assert reply["ok"], reply
        return reply
