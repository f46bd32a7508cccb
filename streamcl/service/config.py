"""Settings from a TOML file and the environment: `[storage] sync` is STREAMCL_STORAGE_SYNC."""

import difflib
import logging
import os
import tomllib
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any, ClassVar, TypeVar, get_args, get_origin

import msgspec
from msgspec import Meta, Struct, field

from streamcl.errors import BadOption, brief
from streamcl.service.core.settings import Defaults, Limits
from streamcl.wire.requests import DEFAULT_ENDPOINT

PREFIX = "STREAMCL_"
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_NEAR = 0.9  # How alike a variable's name and a setting's must be to suggest a slip of the pen.

Settings = TypeVar("Settings", bound=Struct)
_Place = tuple[str, ...]
_Seconds = Annotated[float, Meta(gt=0)]

log = logging.getLogger(__name__)


class Storage(Struct, frozen=True, forbid_unknown_fields=True):
    sync: bool = True
    """False acknowledges once the system has the data: safe from a crash, not from a power cut."""
    checkpoint_interval_s: _Seconds | None = None
    """With None, a checkpoint waits until it would save much replay, or the last one is old."""
    checkpoint_replay_s: _Seconds = 10.0
    """The time that replaying all the models' logs may take, if no interval is set."""
    checkpoint_journal_bytes: Annotated[int, Meta(gt=0)] = 16 * 2**20
    """A write-ahead log that has grown by this much brings the next checkpoint forward."""
    snapshot_interval_s: Annotated[float, Meta(ge=0)] = 600.0
    """0 takes none on a schedule."""
    CHECKPOINT_AGE_S_MIN: ClassVar[float] = 60.0
    CHECKPOINT_AGE_S_MAX: ClassVar[float] = 3600.0

    def is_checkpoint_due(self, age_s: float, replay_s: float, log_bytes: int) -> bool:
        """`replay_s` is how long recovery would take if every changed model were like this one."""
        if log_bytes >= self.checkpoint_journal_bytes:
            return True
        if self.checkpoint_interval_s is not None:
            return age_s >= self.checkpoint_interval_s
        is_costly = replay_s >= self.checkpoint_replay_s
        return age_s >= (self.CHECKPOINT_AGE_S_MIN if is_costly else self.CHECKPOINT_AGE_S_MAX)


class Memory(Struct, frozen=True, forbid_unknown_fields=True):
    idle_after_s: Annotated[float, Meta(ge=0)] = 900.0
    """A model that has had no request for this long is evicted. With 0 none is, for that."""
    loaded_models: Annotated[int, Meta(gt=0)] = 1000
    """Past this many, the least recently used is evicted."""


class Security(Struct, frozen=True, forbid_unknown_fields=True):
    key: Path
    clients: Path


class Config(Struct, frozen=True, forbid_unknown_fields=True):
    state: Path = Path("streamcl-state")
    listen: str = DEFAULT_ENDPOINT
    http: str = "127.0.0.1:9555"
    http_hosts: tuple[str, ...] = ()
    """The names, besides loopback's, that a request's `Host` may give for a loopback `http`."""
    show_readings: bool | None = None
    """Whether HTTP shows readings. With None, it does on loopback with no `http_hosts`."""
    pull: str | None = None
    sub: str | None = None
    sub_connect: tuple[str, ...] = ()
    events: str | None = None
    insecure: bool = False
    encoders: tuple[str, ...] = ()
    """The image encoders that models may use: Hugging Face names, or folders."""
    defaults: Defaults = field(default_factory=Defaults)
    storage: Storage = field(default_factory=Storage)
    memory: Memory = field(default_factory=Memory)
    limits: Limits = field(default_factory=Limits)
    security: Security | None = None

    @property
    def all_encoders(self) -> list[str]:
        """With the one that new models get by default."""
        return [*filter(None, (*self.encoders, self.defaults.options.get("encoder")))]


def read_settings(
    form: type[Settings], path: Path | None, environment: Mapping[str, str] = os.environ
) -> Settings:
    """The environment overrides the file, whose paths are relative to its own folder."""
    origins = [] if path is None else [str(path)]
    known = variables(form)
    try:
        given = {} if path is None else tomllib.loads(path.read_text("utf-8-sig"))
        for name, text in sorted(environment.items()):
            if name in known and text:
                place, annotation = known[name]
                _put(given, place, _value(name, text, annotation))
                origins.append(name)
            elif name.startswith(PREFIX) and name not in known:
                # Not an error: clients have variables too, and Kubernetes adds some of its own.
                for near in difflib.get_close_matches(name, known, n=1, cutoff=_NEAR):
                    log.warning("%s is no setting, and is ignored; did you mean %s?", name, near)
        folder = Path() if path is None else path.parent
        return msgspec.convert(given, form, dec_hook=partial(_as_path, folder))
    except BadOption:
        raise
    except (ValueError, msgspec.ValidationError) as error:
        problem = str(error).replace(" - at `$.", " at `")
        raise BadOption(
            f"{', '.join(origins) or 'settings'}: {problem}; docs/settings.md lists the settings"
        ) from None


def variables(form: type[Struct]) -> dict[str, tuple[_Place, Any]]:
    """Each variable's name, with the place and the type of its setting."""
    return {PREFIX + "_".join(place).upper(): (place, kind) for place, kind in _leaves(form, ())}


def _leaves(form: type[Struct], above: _Place) -> Iterator[tuple[_Place, Any]]:
    for setting in msgspec.structs.fields(form):
        place = (*above, setting.encode_name)
        choices = (setting.type, *get_args(setting.type))
        table: Any = next((c for c in choices if isinstance(c, msgspec.StructMeta)), None)
        yield from [(place, setting.type)] if table is None else _leaves(table, place)


def _value(name: str, text: str, annotation: Any) -> Any:
    """The first reading of `text` that suits the setting."""
    problems = []
    for reading in _readings(text, annotation):
        try:
            value = msgspec.convert(reading, annotation, dec_hook=partial(_as_path, Path.cwd()))
        except msgspec.ValidationError as error:
            problems.append(error)
        else:
            return str(value) if isinstance(value, Path) else reading
    raise BadOption(f"{name} cannot be {brief(text)}: {problems[-1]}")


def _readings(text: str, annotation: Any) -> Iterator[Any]:
    yield text
    if bool in (annotation, *get_args(annotation)) and text.lower() in _TRUTHS:
        yield _TRUTHS[text.lower()]
    try:
        yield tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:
        if get_origin(annotation) is tuple:
            yield [item.strip() for item in text.split(",")]


def _put(settings: dict[str, Any], place: _Place, value: Any) -> None:
    for table in place[:-1]:
        settings = settings.setdefault(table, {})
        if not isinstance(settings, dict):
            raise ValueError(f"`{table}` must be a table")
    settings[place[-1]] = value


def _as_path(folder: Path, _: type, value: Any) -> Path:
    if not isinstance(value, str):
        raise TypeError("Expected a path")
    return folder / Path(value).expanduser()
