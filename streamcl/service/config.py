"""The service's settings. `environment.read_settings` reads them."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct, field

from streamcl.service.core.settings import Defaults, Limits
from streamcl.wire.requests import DEFAULT_ENDPOINT

_Seconds = Annotated[float, Meta(gt=0)]


class Storage(Struct, frozen=True, forbid_unknown_fields=True):
    sync: bool = True
    """False acknowledges once the system has the data: safe from a crash, not from a power cut."""
    checkpoint_interval_s: _Seconds = 60.0
    checkpoint_journal_bytes: Annotated[int, Meta(gt=0)] = 16 * 2**20
    """A journal that has grown by this much brings the next checkpoint forward."""
    snapshot_interval_s: Annotated[float, Meta(ge=0)] = 600.0
    """0 takes none on a schedule."""


class Memory(Struct, frozen=True, forbid_unknown_fields=True):
    idle_after_s: Annotated[float, Meta(ge=0)] = 900.0
    """A model that has had no request for this long leaves memory. With 0 none does for that."""
    loaded_models: Annotated[int, Meta(gt=0)] = 1000
    """Past this many, the one that was used longest ago leaves."""


class Security(Struct, frozen=True, forbid_unknown_fields=True):
    key: Path
    clients: Path


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    state: Path = Path("streamcl-state")
    listen: str = DEFAULT_ENDPOINT
    http: str = "127.0.0.1:9555"
    pull: str | None = None
    sub: str | None = None
    sub_connect: tuple[str, ...] = ()
    events: str | None = None
    insecure: bool = False
    defaults: Defaults = field(default_factory=Defaults)
    storage: Storage = field(default_factory=Storage)
    memory: Memory = field(default_factory=Memory)
    limits: Limits = field(default_factory=Limits)
    security: Security | None = None
