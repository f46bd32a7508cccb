"""The settings of workers and gateways: a single node's, and how to reach NATS."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar

import msgspec
from msgspec import Meta, Struct, field, structs

from streamcl.errors import BadOption
from streamcl.service.config import Config, Storage, read_settings

SHARDS_DEFAULT = 16
SHARDS_MAX = 256  # Each is two replicated streams, and each of those costs NATS a Raft group.


class Nats(Struct, frozen=True, forbid_unknown_fields=True):
    servers: Annotated[tuple[str, ...], Meta(min_length=1)] = ("nats://127.0.0.1:4222",)
    fleet: Annotated[str, Meta(pattern=r"\A[A-Za-z0-9_-]{1,32}\Z")] = "streamcl"
    """Begins the name of every subject and stream, so that fleets can share a cluster."""
    shards: Annotated[int, Meta(ge=1, le=SHARDS_MAX)] | None = None
    """Fixed by the first worker that ever starts. None takes what is stored."""
    replicas: Annotated[int, Meta(ge=1, le=5)] = 3
    lease_s: Annotated[float, Meta(ge=1, le=3600)] = 5.0
    """How long a worker may be silent before others take its shards."""
    sync_interval_s: Annotated[float, Meta(ge=0)] = 120.0
    """The servers' own `sync_interval`. What a checkpoint supersedes is kept for longer."""
    max_bytes: Annotated[int, Meta(ge=2**24)] | None = None
    """Shared out among the fleet's streams as they are made. None sets no limit, if NATS allows."""
    credentials: Path | None = None
    nkey: Path | None = None
    user: str | None = None
    password: str | None = None
    token: str | None = None
    tls_ca: Path | None = None
    tls_cert: Path | None = None
    tls_key: Path | None = None
    tls_handshake_first: bool = False

    @property
    def has_credentials(self) -> bool:
        """Whether the settings hold any, other than in a server's URL."""
        return any((self.credentials, self.nkey, self.user, self.password, self.token))


class FleetStorage(Storage, frozen=True):
    checkpoint_journal_bytes: Annotated[int, Meta(gt=0)] = 2**20
    """Lower than on one node, since predictions wait while a successor replays the log."""
    checkpoint_replay_s: Annotated[float, Meta(gt=0)] = 3.0
    CHECKPOINT_AGE_S_MAX: ClassVar[float] = 300.0  # The oldest checkpoint pins the shard's log.


class FleetConfig(Config, frozen=True):
    """One file serves workers and gateways alike. Each reads the settings that concern it."""

    storage: FleetStorage = field(default_factory=FleetStorage)
    nats: Nats = field(default_factory=Nats)


class GatewayConfig(FleetConfig, frozen=True):
    http: str = "127.0.0.1:9554"  # So that a worker can run beside it.


def read_fleet_settings(
    form: type[FleetConfig],
    path: Path | None,
    options: Mapping[str, object],
    nats_options: Mapping[str, object],
) -> FleetConfig:
    """The file, then the environment, then those of a command's options that are not None."""
    settings = read_settings(form, path)
    given = {name: value for name, value in nats_options.items() if value is not None}
    try:
        checked = msgspec.convert(given, Nats)
    except msgspec.ValidationError as error:
        problem, _, name = str(error).partition(" - at `$.")
        raise BadOption(f"--{name.rstrip('`')}: {problem}") from None
    nats = structs.replace(settings.nats, **{name: getattr(checked, name) for name in given})
    given = {name: value for name, value in options.items() if value is not None}
    return structs.replace(settings, nats=nats, **given)
