"""A model's options. docs/options.md describes each, and models are stored under these names."""

import difflib
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import PurePath
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints
from zoneinfo import available_timezones

import msgspec
from msgspec import Meta

from streamcl.errors import BadOption, brief
from streamcl.schema.rules import RULES, Rule, RuleName, Sampling

SIGMA_AT_RHO_MINUS_3 = math.log1p(math.exp(-3))
ITEMS_MAX = 1000  # In an option that is a list.

Share = Annotated[float, Meta(gt=0, le=1)]
Positive = Annotated[float, Meta(gt=0, le=1e9)]
NotNegative = Annotated[float, Meta(ge=0, le=1e9)]
Size = Annotated[int, Meta(ge=1, le=16_384)]
Widths = Annotated[tuple[Size, ...], Meta(max_length=16)]
Duration = Annotated[float, Meta(ge=1e-9, le=1e18)]
Lead = Annotated[int, Meta(ge=1, le=1_000_000)]
Leads = Annotated[tuple[Lead, ...], Meta(min_length=1, max_length=ITEMS_MAX)]


@dataclass(kw_only=True, eq=False, repr=False)
class Settings:
    """The options as a user gives them. None stands for a default that depends on the others."""

    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)] = 0
    rule: RuleName = "reg"
    memory: Annotated[int, Meta(ge=0, le=1_000_000)] = 5000
    hidden: Widths | None = None
    random_features: Annotated[int, Meta(ge=0, le=8192)] | None = None
    scale: bool = True
    probe_share: Annotated[float, Meta(ge=0, le=0.5)] = 0.02
    class_probes: Annotated[int, Meta(ge=0, le=1000)] = 10
    snapshots: tuple[Literal["vcl", "film", "prn"], ...] = ()
    network: Literal["mlp", "conv", "resnet18"] = "mlp"
    input_shape: Annotated[tuple[Size, ...], Meta(min_length=1, max_length=3)] | None = None
    label_budget: Share | None = None
    encoder: Annotated[str, Meta(min_length=1, max_length=4096)] | None = None
    encoder_digest: Annotated[str, Meta(pattern="^[0-9a-f]{64}$")] | None = None
    window: Annotated[int, Meta(ge=2, le=65_536)] | None = None
    hop: Annotated[int, Meta(ge=1, le=2**31)] | None = None
    window_features: Literal["full", "basic"] = "full"
    forecast: Annotated[tuple[str, ...], Meta(min_length=1, max_length=64)] | None = None
    ahead: Lead | Leads | None = None
    every: Duration | None = None
    seasons: Annotated[tuple[Duration, ...], Meta(max_length=4)] | None = None
    timezone: Annotated[str, Meta(max_length=64)] = "UTC"
    device: Annotated[str, Meta(max_length=64)] = "cpu"

    rate: Positive | None = None
    gain: NotNegative | None = None
    horizon: Annotated[int, Meta(ge=1, le=2**53)] = 100_000
    pull: Annotated[float, Meta(ge=0, le=1)] = 5e-5
    smoothing: Annotated[float, Meta(ge=0, lt=1)] | None = None
    rehearsals: Annotated[int, Meta(ge=0, le=256)] = 4
    scarce: Annotated[int, Meta(ge=0, le=10**9)] = 500
    rehearsal_tolerance: Annotated[float, Meta(ge=0, le=1)] = 0.1
    correction: bool = True
    reach: Annotated[float, Meta(ge=1e-6, le=1e6)] | None = None
    knots: Annotated[int, Meta(ge=0, le=128)] | None = None
    batch_size: Annotated[int, Meta(ge=1, le=1024)] | None = None
    rehearsal_batch_size: Annotated[int, Meta(ge=0, le=1024)] | None = None
    width: Annotated[int, Meta(ge=1, le=256)] = 64

    sampling: Sampling | None = None
    sigma0: Positive = SIGMA_AT_RHO_MINUS_3
    draws: Annotated[int, Meta(ge=1, le=100)] = 1
    prior_mix: Share = 0.25
    prior_sigmas: tuple[Positive, Positive] = (1.0, math.exp(-6))
    kl_samples: Annotated[int, Meta(ge=1, le=2**53)] = 10_000
    beta: NotNegative = 1.0

    task_heads: bool = False
    film: Literal["both", "scale", "shift"] = "both"
    keep_share: Share = 0.25
    prune_drop: Annotated[float, Meta(ge=0, le=1)] | None = None
    prune_epochs: Annotated[int, Meta(ge=0, le=100)] = 4
    auto_boundary: bool = False

    normal: Annotated[int, Meta(ge=32, le=100_000)] | None = None
    tolerance: Positive = 1.0
    adapt: bool = True
    ignore: tuple[str, ...] = ()
    widen_stale: bool = True
    suspect_as_missing: bool = False
    observed_max: Annotated[int, Meta(ge=0, le=10_000_000)] = 100_000
    observed_age_s: Annotated[float, Meta(gt=0, le=1e18)] | None = None


_TYPES = get_type_hints(Settings, include_extras=True)
_timezones = cache(available_timezones)
_HIDDEN = {"mlp": (64, 64), "conv": (100,), "resnet18": ()}


@dataclass(kw_only=True, repr=False)
class Options(Settings):
    """Checked settings, with every default filled in. Make them with `parse`.

    >>> Options.parse({"rule": "sgd"}).rate
    0.01
    """

    hidden: tuple[int, ...] = ()
    random_features: int = 0
    rate: float = 0.0
    gain: float = 0.0
    smoothing: float = 0.0
    reach: float = 0.0
    knots: int = 0
    batch_size: int = 1
    rehearsal_batch_size: int = 0
    sampling: Sampling = "none"

    @classmethod
    def parse(cls, given: Mapping[str, object]) -> "Options":
        settings = Settings(**{name: _checked(name, value) for name, value in given.items()})
        chosen = {name: value for name, value in vars(settings).items() if value is not None}
        options = cls(**_dependent_defaults(settings) | chosen)
        options._check_together()
        return options

    def changed(self, changes: Mapping[str, object]) -> "Options":
        """These options with some changed. Those at a default that depends on others follow it.

        >>> Options.parse({"gain": 3}).changed({"rule": "bayes"}).rate
        0.03
        """
        defaults = _dependent_defaults(self)
        given = {k: v for k, v in vars(self).items() if k not in defaults or v != defaults[k]}
        return self.parse(given | dict(changes))

    def differences(self, before: "Options") -> dict[str, Any]:
        """The options whose values are not those of `before`."""
        return {name: value for name, value in vars(self).items() if value != getattr(before, name)}

    def as_dict(self) -> dict[str, Any]:
        return {k: list(v) if isinstance(v, tuple) else v for k, v in asdict(self).items()}

    @property
    def update_rule(self) -> Rule:
        return RULES[self.rule]

    @property
    def needs_torch(self) -> bool:
        plain = (self.network, self.device, self.sampling) == ("mlp", "cpu", "none")
        return not plain or self.update_rule.variational or self.batch_size > 1

    @property
    def buffered(self) -> int:
        """How many of a source's latest readings make a sample; 0 if each is one."""
        return self.window or 0

    @property
    def leads(self) -> tuple[int, ...]:
        """The steps ahead that are forecast."""
        return (self.ahead,) if isinstance(self.ahead, int) else self.ahead or ()

    @property
    def multi_head(self) -> bool:
        return self.task_heads or "film" in self.snapshots or "prn" in self.snapshots

    def _check_together(self) -> None:
        if self.knots == 1:
            raise BadOption("option 'knots' is 1; use 0 for none, or 2 or more")
        if self.knots and (self.network != "mlp" or not self.scale):
            raise BadOption("option 'knots' needs network='mlp' and scale=True; leave it out")
        if self.network != "mlp" and len(self.input_shape or ()) < 2:
            raise BadOption(
                f"network {self.network!r} needs 'input_shape', such as (28, 28) or (3, 32, 32)"
            )
        if self.hop and not self.window:
            raise BadOption("option 'hop' needs 'window'; set that too, or leave 'hop' out")
        if self.window and self.input_shape:
            raise BadOption("option 'window' cannot go with 'input_shape'; leave one of them out")
        if self.encoder and (self.window or self.input_shape):
            raise BadOption("option 'encoder' cannot go with 'window' or 'input_shape'; keep one")
        if self.label_budget and self.forecast:
            raise BadOption(
                "option 'label_budget' cannot go with 'forecast', which needs no labels"
            )
        if self.encoder_digest and not self.encoder:
            raise BadOption("option 'encoder_digest' needs 'encoder'; set that too")
        if self.ahead and not self.forecast:
            raise BadOption(
                "option 'ahead' needs 'forecast', the names of the features to forecast"
            )
        if self.forecast and (self.window or self.input_shape):
            raise BadOption("option 'forecast' cannot go with 'window' or 'input_shape'")
        if self.forecast and len(set(self.forecast)) < len(self.forecast):
            raise BadOption("option 'forecast' names a feature twice; name each once")
        if list(self.leads) != sorted(set(self.leads)):
            raise BadOption("option 'ahead' is out of order; give each lead once, nearest first")
        if self.timezone != "UTC" and self.timezone not in _timezones():
            raise BadOption(
                f"option 'timezone' cannot be {brief(self.timezone)}: use a name such as "
                "'Europe/Berlin', and install tzdata if the system has no time zones"
            )
        if self.prune_drop is not None and "prn" not in self.snapshots:
            raise BadOption("option 'prune_drop' needs 'prn' in 'snapshots'; add it there")


def _dependent_defaults(settings: Settings) -> dict[str, Any]:
    rule, dense = RULES[settings.rule], settings.network == "mlp"
    variational, sampling = rule.variational, settings.sampling or rule.sampling
    compiled = dense and not variational and (settings.device, sampling) == ("cpu", "none")
    rehearses_images = not (dense or variational) and settings.memory * settings.rehearsals > 0
    random_features = (128 if settings.forecast else 512) if dense and rule.closed_form else 0
    is_alone = settings.random_features == 0 or not (settings.random_features or random_features)
    return {
        "hidden": _HIDDEN[settings.network],
        "random_features": random_features,
        # Wide kernels act as a class prior. Frames differ in few of their pixels, so all are near.
        "reach": (0.5 if is_alone else 0.1) if dense or variational else 0.01,
        "hop": settings.window and settings.window // 2,
        "ahead": 1 if settings.forecast else None,
        "rate": rule.rate,
        "gain": rule.gain,
        "smoothing": 0.05 if settings.memory and not variational else 0.0,
        "knots": 24 if dense and settings.scale and not variational else 0,
        "batch_size": 1 if compiled else 4 if rehearses_images else 16,
        "rehearsal_batch_size": 0 if dense or variational else 16,
        "sampling": rule.sampling,
    }


def _plain(value: Any) -> object:
    """Replace numpy's types with Python's own."""
    if isinstance(value, list | tuple | range):
        return [
            each.tolist() if hasattr(each, "tolist") else each for each in value[: ITEMS_MAX + 1]
        ]
    return value.tolist() if hasattr(value, "tolist") else value


def _checked(name: str, value: object) -> Any:
    if name not in _TYPES:
        near = difflib.get_close_matches(str(name)[:100], _TYPES, n=1)
        fix = f"did you mean {near[0]!r}?" if near else f"the options are {', '.join(_TYPES)}"
        raise BadOption(f"there is no option {brief(name)}; {fix}")
    if name in ("snapshots", "forecast", "ignore") and isinstance(value, str):
        value = [value]
    if name == "seasons" and isinstance(value, int | float):
        value = [value]
    if name in ("forecast", "ignore") and isinstance(
        value, list | tuple
    ):  # A position is a feature's name.
        value = [str(each) if type(each) is int else each for each in value]
    if isinstance(value, PurePath) or type(value).__name__ == "device":  # The last is torch's.
        value = str(value)
    try:
        return msgspec.convert(_plain(value), _TYPES[name])
    except (msgspec.ValidationError, UnicodeError) as error:
        wanted = _TYPES[name]
        wanted = get_args(wanted)[0] if name in ("snapshots", "sampling") else wanted
        choices = get_args(wanted) if get_origin(wanted) is Literal else ()
        fix = f"choose from {', '.join(map(repr, choices))}" if choices else str(error)
        raise BadOption(f"option {name!r} cannot be {brief(value)}: {fix}") from None
