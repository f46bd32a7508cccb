"""The service's settings, and the TOML file that gives them."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from streamcl.errors import BadOption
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
    limits: Limits = field(default_factory=Limits)
    security: Security | None = None


def read_config(path: Path) -> Config:
    """Read a TOML file. The paths in it are relative to its own folder."""

    def as_path(_: type, value: Any) -> Path:
        if not isinstance(value, str):
            raise TypeError("Expected a path")
        return path.parent / Path(value).expanduser()

    try:
        settings = tomllib.loads(path.read_text("utf-8-sig"))
        return msgspec.convert(settings, Config, dec_hook=as_path)
    except (ValueError, msgspec.ValidationError) as error:
        problem = str(error).replace(" - at `$.", " at `")
        raise BadOption(f"{path}: {problem}; docs/service.md lists the settings") from None
