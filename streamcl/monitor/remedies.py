"""The commands that an operator is offered, ready to paste into a shell."""

import shlex
from typing import NamedTuple

_EVERY_INTERFACE = ("tcp://0.0.0.0", "tcp://*", "tcp://[::]")


class Access(NamedTuple):
    """How a command reaches the service."""

    endpoint: str | None
    """None for a fleet's worker, which does not know its gateways."""
    needs_keys: bool = False

    def from_host(self, host: str) -> "Access":
        """Give the access of an operator who reached the dashboard at `host`.

        >>> Access("tcp://0.0.0.0:5555").from_host("robot7").endpoint
        'tcp://robot7:5555'
        """
        bound, _, port = (self.endpoint or "").rpartition(":")
        is_everywhere = host and bound in _EVERY_INTERFACE
        return self._replace(endpoint=f"tcp://{host}:{port}") if is_everywhere else self


UNKNOWN_ACCESS = Access(None)


def restoring(snapshot: str, model: str, endpoint: str | None) -> str:
    """Spell a rollback that holds: wrong labels that still arrive are stopped first."""
    freeze = command("freeze --discard", model=model, endpoint=endpoint)
    return f"{freeze} && {command('rollback', snapshot, model=model, endpoint=endpoint)}"


def command(verb: str, *words: str, model: str, endpoint: str | None) -> str:
    """Spell a command. `words` are the verb's own. With no `endpoint`, the operator adds one.

    >>> command("rollback", "night shift@9", model="arm", endpoint="tcp://10.0.0.5:5555")
    "streamcl rollback 'night shift@9' --model arm --connect tcp://10.0.0.5:5555"
    >>> command("accept", "-7", model="pump", endpoint=None)
    'streamcl accept --model pump -- -7'
    """
    flags = ["--model", model, *(["--connect", endpoint] if endpoint else [])]
    is_like_flag = any(word.startswith("-") for word in words)
    rest = [*flags, "--", *words] if is_like_flag else [*words, *flags]
    return shlex.join(["streamcl", *verb.split(), *rest])
