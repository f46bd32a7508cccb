"""The settings that the core acts on."""

from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct

from streamcl.errors import BadOption
from streamcl.model import Options
from streamcl.results import Kind
from streamcl.wire.requests import OptionalName

_Count = Annotated[int, Meta(gt=0, le=2**62)]


class Defaults(Struct, frozen=True, forbid_unknown_fields=True, rename={"copy_of": "from"}):
    """How a model is made on first use."""

    kind: Kind | None = None
    options: dict[str, Any] = {}
    copy_of: OptionalName = None
    from_file: Path | None = None

    def __post_init__(self) -> None:
        Options.parse(self.options)
        if self.copy_of is not None and self.from_file is not None:
            raise ValueError("give `from` or `from_file`, not both")

    def overridden(self, kind: Kind | None, options: dict[str, Any]) -> "Defaults":
        """Give these defaults with a command's flags laid over them."""
        if options and (self.copy_of or self.from_file):
            raise BadOption("new models are copies, which keep their options; leave --option out")
        return Defaults(kind or self.kind, self.options | options, self.copy_of, self.from_file)


class Limits(Struct, frozen=True, forbid_unknown_fields=True):
    """The service's limits. All but `models` are for each model, and are logged for its replay.

    The names are keys of the config file, and of records and checkpoints too.
    """

    models: _Count = 10_000
    pending: _Count = 100_000  # 100 s at 1 kHz. The oldest is dropped, and counted.
    pending_bytes: _Count = 64 * 2**20
    pending_age_s: Annotated[float, Meta(gt=0)] = 7 * 24 * 3600.0
    producers: _Count = 10_000  # The one that has been quiet for longest is evicted.
    snapshots: Annotated[int, Meta(ge=2, le=10_000)] = 16  # For each of the three reasons.
