"""Migrations bring what an earlier release stored up to this release's format.

A loader passes what it read, with its version, to one of the public functions, and the
readers behind it know only the current format. A step is a pure function from one format to the
next. It imports no class or constant from the product, since those change and a format does not.

Formats 1 and 2 stamped no version on pickles, log records or the snapshots inside a saved model.
Those count as format 1, so the steps from 1 leave alone whatever is in format 2 already.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Raw, msgpack

from streamcl.errors import BadFile, brief

FORMAT = 3
UNSTAMPED = 1

T = TypeVar("T")
State = dict[str, Any]
Chain = Mapping[int, Sequence[Callable[[T], T]]]
"""The steps that lead from each format to the next, in order."""


def model(state: State, version: int) -> State:
    """Migrate a model, with any snapshots in it. Its steps see the options as they were stored."""
    if version == FORMAT:
        return state
    try:
        for old in range(version, FORMAT):
            state = _migrated(state, _MODEL, old, old + 1)
            state = state | {"options": _migrated(state["options"], _OPTIONS, old, old + 1)}
        inner = UNSTAMPED if version <= 2 else version
        snapshots = [
            {key: each[key] for key in ("name", "samples", "task", "retained")}
            | {"state": model(each["state"], inner)}
            for each in state.get("snapshots", ())
        ]
    except BadFile:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise BadFile(f"the stored model of format {version} cannot be used: {error!r}") from None
    return state | {"snapshots": snapshots}


def pickled(stored: State) -> State:
    """Migrate the model in an estimator's pickle."""
    if "format" not in stored:
        return model(stored, UNSTAMPED)
    check_version(stored["format"], FORMAT, "the pickled model")
    return model(stored["model"], stored["format"])


def checkpoint(state: State, version: int) -> State:
    """Migrate a checkpoint of the service, and the model in it."""
    state = _migrated(state, _CHECKPOINT, version)
    return state | {"model": state["model"] and model(state["model"], version)}


def record(encoded: bytes, version: int) -> bytes:
    """Migrate a record of the write-ahead log. An archive in one has a version of its own."""
    check_version(version, FORMAT, "a record of the log")
    time, mutation, sequenced, *_ = msgpack.decode(encoded)
    if mutation is not None:
        time, mutation = _migrated((time, mutation), _RECORD, version)
        if mutation[0] == "Opened":
            mutation = [*mutation[:2], _migrated(mutation[2], _OPTIONS, version)]
    return msgpack.encode([time, mutation, sequenced, FORMAT])


def check_version(version: object, newest: int, origin: str) -> None:
    """Refuse a format that this release does not know."""
    if not isinstance(version, int) or not 1 <= version <= newest:
        raise BadFile(
            f"{origin} has format {brief(version)}, and this release reads up to {newest}; "
            "upgrade streamcl"
        )


def _migrated(stored: T, chain: Chain[T], version: int, until: int = FORMAT) -> T:
    for old in range(version, until):
        for step in chain[old]:
            stored = step(stored)
    return stored


def _map_sources(sources: State, step: Callable[[State], State]) -> State:
    """Apply `step` to each source's state. Together they are one array of MessagePack."""
    each = [[name, step(source)] for name, source in msgpack.decode(sources["each"].tobytes())]
    return sources | {"each": _packed(each)}


def _packed(value: object) -> Any:
    return np.frombuffer(msgpack.encode(value), np.uint8)


# From format 1 to format 2


def _options_1(options: State) -> State:
    """Each option that format 1 lacks gets the value that turns it off."""
    unset = ("label_budget", "encoder", "encoder_digest", "forecast", "ahead", "normal")
    zero = ("rehearsal_batch_size", "class_probes", "random_features")
    off = {"reach": 0.5, "window_features": "basic", "widen_stale": False, "tolerance": 1.0}
    off |= {"rehearsal_tolerance": 0.0} | dict.fromkeys(unset) | dict.fromkeys(zero, 0)
    return off | options


def _model_1(state: State) -> State:
    """The parts that format 1 lacks begin empty."""
    learner = state["learner"]
    levels = np.zeros((*learner["arrays"]["network.known"].shape, 11))
    arrays = {"levels": levels} | learner["arrays"]
    return {
        "staleness": {"means": np.zeros((7, 3, 0))},
        "time_left": {"samples": 0, "cap": 0.0},
        "forecasts": None,
        "budget": None,
        **state,
        "learner": {"merges": 0, "linear": None} | learner | {"arrays": arrays},
        "probes": {"class_probes": []} | state["probes"],
    }


def _sources_1(state: State) -> State:
    """Health records grow from 13 fields to 20, and the waiting readings become one run."""
    sources = state["senses"]["sources"]
    if "segments" in sources:
        return state

    def step(source: State) -> State:
        health = np.frombuffer(source.pop("records"), "<f8").reshape(-1, 13)
        readings, last_time = source["backlog"]["readings"], source["backlog"]["last_time"]
        block = msgpack.encode([[*reading, 0] for reading in readings])
        runs = [[readings[0][0], readings[-2:][0][0], 0.0, [block]]] if readings else []
        last_time = -math.inf if last_time is None else last_time
        return source | {
            "seen": sources["readings"],
            "labelled_until": 0,
            "watch": None,
            "health": np.pad(health, ((0, 0), (0, 7))).tobytes(),
            "backlog": {"runs": runs, "last_time": last_time, "behind": 0},
        }

    migrated: State = _map_sources(sources, step) | {"segments": []}
    return state | {"senses": state["senses"] | {"sources": migrated}}


def _pending_1(state: State) -> State:
    """The list of pending predictions becomes blocks, timed by the system's clock."""
    metadata, listed, expired = msgpack.decode(state["books"], type=list[Raw])
    waiting = msgpack.decode(listed)
    blocks = [msgpack.encode(waiting[at : at + 1024]) for at in range(0, len(waiting), 1024)]
    time = waiting[-1][1][0] if waiting else 0.0
    pending = {"blocks": blocks, "latest": [time, time]}
    return state | {"books": _packed([metadata, [], expired, pending]), "segments": []}


def _clocks_1(record: tuple[float, list[Any]]) -> tuple[float, list[Any]]:
    """A prediction was held at its record's time, and no reading was held."""
    match record:
        case time, ["Held", ids, served]:
            return time, ["Held", ids, served, time]
        case time, ["Observed", frame]:
            return time, ["Observed", frame, False, None]
    return record


# From format 2 to format 3


def _options_2(options: State) -> State:
    """Readings no longer expire after a day, where that was only the default."""
    unlimited = {"observed_age_s": None} if options.get("observed_age_s") == 86_400 else {}
    new: State = {"every": None, "seasons": None, "timezone": "UTC", "adapt": True, "ignore": []}
    return new | options | unlimited


def _pending_2(state: State) -> State:
    """The list that held format 1's pending predictions goes."""
    metadata, _, expired, pending = msgpack.decode(state["books"], type=list[Raw])
    return state | {"books": _packed([metadata, expired, pending])}


def _observed_2(record: tuple[float, list[Any]]) -> tuple[float, list[Any]]:
    """The flag that chose a rule for a clock that steps back goes."""
    match record:
        case time, ["Observed", frame, _, clock]:
            return time, ["Observed", frame, clock]
    return record


def _learner_2(state: State) -> State:
    """The arrays are named after the learner's parts.

    A model with a linear model and no replay buffer gains a corrector, which begins empty.
    """
    learner, options = state["learner"], state["options"]
    old, linear = learner["arrays"], learner["linear"]
    parts = {"memory": "replay", "board": "scores", "correction": "corrector"}
    renamed = {
        "memory.slot": "replay.head",
        "inputs.wild": "inputs.outlier",
        "targets.wild": "targets.outlier",
        "latest.slot": "latest.head",
        "correction.errors": "corrector.residuals",
        "correction.miss": "calibrator.mean_error",
        "correction.log_stretch": "calibrator.log_stretch",
        "levels": "level_shift.records",
        "linear.scale": "blend.class_scales",
        "linear.offset": "blend.class_offsets",
        "trust.recent": "blend.recent_features",
        "trust.ages": "blend.ages",
        "trust.fit": "blend.share_sums",
    }
    arrays = {}
    for key, array in old.items():
        part, dot, field = key.partition(".")
        arrays[renamed.get(key, parts.get(part, part) + dot + field)] = array
    gains = np.stack([old["correction.gains"], old["correction.gain_squares"]], axis=-1)
    arrays |= {"corrector.gains": gains[:, :9].copy(), "calibrator.logit_gain": gains[:, 9].copy()}
    if linear:
        arrays["linear.usual_variance"] = old["trust.usual"][:, 1].copy()
        arrays["blend.usual_distance"] = old["trust.usual"][:, 0].copy()
        arrays["blend.gains"] = np.stack([old["trust.gains"], old["trust.gain_squares"]], axis=-1)
        posteriors: State = {}
        for key, array in linear["arrays"].items():
            field, head = key.split("/")
            posteriors.setdefault(head, {})[field] = array
        linear = linear | {
            "relevance": [],
            "doubling": 0,
            "failed": 0,
            "candidate": None,
            "founding_rows": 0,
            "blocks": {},
            "posteriors": posteriors,
        }
    if linear and options["correction"] and not options["memory"]:
        for key in ("corrector.inputs", "corrector.residuals", "corrector.live"):
            arrays[key] = np.zeros((*arrays[key].shape[:-1], 256), np.float32)
    return state | {"learner": learner | {"arrays": arrays, "linear": linear}}


def _origins_2(state: State) -> State:
    """The samples that a learner holds gain a source and a time, and have neither."""
    arrays = dict(state["learner"]["arrays"])
    for part in ("replay", "latest"):
        arrays[f"{part}.source"] = np.zeros_like(arrays[f"{part}.born"])
        arrays[f"{part}.time"] = np.full(len(arrays[f"{part}.born"]), math.nan)
    return state | {"learner": state["learner"] | {"arrays": arrays}}


def _matrix_2(state: State) -> State:
    """The tasks' errors at each closing become a square array."""
    matrix = np.full(2 * [len(state["tasks"]["names"])], math.nan)
    for closed, row in state["probes"]["matrix"]:
        for task, error in row:
            matrix[closed, task] = math.nan if error is None else error
    return state | {"probes": state["probes"] | {"matrix": matrix}}


def _reference_2(state: State) -> State:
    """The peaks give way to references, of which the next review takes the first."""
    probes = {key: value for key, value in state["probes"].items() if key != "peaks"}
    added = {"references": [], "fallen": [], "reviewed": 0, "accepted": 0, "review": None}
    return state | {"probes": probes | added}


def _sources_2(state: State) -> State:
    """Windows gain their readings' times, and nothing has been dropped or thinned."""

    def step(source: State) -> State:
        unknown = [np.full(len(each[2]) // 8, math.nan).tobytes() for each in source["buffers"]]
        buffers = [[*each, times] for each, times in zip(source["buffers"], unknown, strict=True)]
        runs = [[*run[:3], -math.inf, 0, 1, run[3]] for run in source["backlog"]["runs"]]
        return source | {"buffers": buffers, "backlog": source["backlog"] | {"runs": runs}}

    sources = _map_sources(state["senses"]["sources"], step)
    sources |= {"refused": 0, "room": 10_000, "dropped": _packed([])}
    senses = {"channels": state["senses"]["channels"], "sources": sources}
    time_left = state["time_left"] | {"last": [], "runs": [], "step": 0.0}
    novelty = state["senses"]["normal"] | {"next": None}
    return state | {"senses": senses, "novelty": novelty, "time_left": time_left}


def _retraction_2(state: State) -> State:
    """No sample has been retracted, and no probe has a known origin."""
    sources = _map_sources(state["senses"]["sources"], lambda each: each | {"labelled_run": []})
    probes = state["probes"] | {
        key: [each | {"origins": np.zeros((len(each["xs"]), 3))} for each in state["probes"][key]]
        for key in ("periods", "class_probes")
    }
    senses = state["senses"] | {"sources": sources}
    return state | {"senses": senses, "probes": probes, "retracted": 0}


def _forecaster_2(state: State) -> State:
    """Each source's latest readings begin its series, whose forecast is at first the learner's.

    The learner was taught changes as they are, so each such source's unit is 1 for good. Each
    begins with the model's recent errors, and learns any normal running again.
    """
    if not state["forecasts"]:
        return state
    options, senses, series = state["options"], state["senses"], {}
    names = [*dict.fromkeys((n, c is None) for added in senses["channels"] for n, c in added)]
    columns = [names.index((n, True)) if (n, True) in names else -1 for n in options["forecast"]]
    served, truth, claim = (
        state["learner"]["arrays"][f"scores.{part}"] for part in ("served", "truth", "claim")
    )
    errors, scores = abs(served - truth), np.zeros((len(columns), 12))
    for target, (each, rows) in enumerate(zip(scores, ~np.isnan(errors.T), strict=True)):
        if rows.any():
            error, covered, naive = (
                part[rows, target].mean() for part in (errors, errors <= claim, abs(truth))
            )
            each[:] = rows.sum(), 0, error, 0, covered, error, error, *5 * [naive]
    for name, source in msgpack.decode(senses["sources"]["each"].tobytes()):
        _, held, classes, _ = source["buffers"][0]
        history = np.full((2 * options["ahead"] + 33, len(names) + 1), math.nan)
        for step, row in enumerate(np.frombuffer(held, "<f8").reshape(len(classes) // 8 or 1, -1)):
            history[step] = history[step - 1]
            np.copyto(history[step, : len(row)], row.clip(-1e150, 1e150), where=~np.isnan(row))
        health = np.frombuffer(source["health"], "<f8").reshape(-1, 20)
        actual, step = history[:, columns], len(classes) // 8 - 1
        moments = np.zeros((len(columns), 12))
        for each, values, column in zip(moments, actual.T, columns, strict=True):
            high, low = health[column, 9:11] if 0 <= column < len(health) else (0, 0)
            known = np.append(values, [high, low] if high > low else [])
            each[1:6] = values[step], np.fmin.reduce(known), np.fmax.reduce(known), 1, math.inf
        arrays = {
            "history": history[:, :-1],
            "actual": actual,
            "moments": moments,
            "scores": scores,
        }
        series[name] = {"grid": [], "step": step, "seasons": []}
        series[name] |= {key: array.astype("<f8").tobytes() for key, array in arrays.items()}

    def emptied(source: State) -> State:
        backlog = {"runs": [], "last_time": -math.inf, "behind": 0}
        buffers = 2 * [[0, b"", b"", b""]]
        return source | {"buffers": buffers, "window": None, "backlog": backlog, "watch": None}

    products, squares = state["forecasts"]["sums"]
    sources: State = _map_sources(senses["sources"], emptied) | {"segments": []}
    return {key: state[key] for key in ("kind", "options", "tasks", "learner")} | {
        "senses": {"channels": [], "sources": sources},
        "head": state["tasks"]["current"],
        "samples": int(state["learner"]["arrays"]["scores.samples"][0]),
        "channels": senses["channels"],
        "known": [],
        "priors": ((products + 1) / (squares + 1)).clip(0.05, 1)[None, :, None],
        "values_each": 0,
        "series": _packed(series),
    }


def _watches_2(state: State) -> State:
    """A source's modes give way to readings that are simulated from them, to be fitted again."""

    def step(source: State) -> State:
        if not (old := source["watch"]):
            return source
        rows, blame = _simulated_2(old["reference"]) if old["reference"] else ([], None)
        if blame and old["anomaly"] is None:  # It was accepted, and is learning further modes.
            old["anomaly"] = 0.0
        waiting = [np.float64(math.nan).tobytes() + row for row in (*rows, *(old["normal"] or ()))]
        new: State = {"references": [], "cadence": {}, "waiting": waiting, "blame": blame}
        new |= {"since": source["readings"] - old["alarmed"]}
        return source | {"watch": new | {key: old[key] for key in ("anomaly", "alarmed")}}

    sources = _map_sources(state["senses"]["sources"], step) | {"latest_time": 0.0}
    return state | {"senses": state["senses"] | {"sources": sources}}


def _simulated_2(reference: State) -> tuple[list[bytes], list[float]]:
    """Visits to each of a reference's modes, as packed rows, and each channel's present blame."""
    old = {name: np.frombuffer(stored, "<f8") for name, stored in reference.items()}
    modes, channels, random = len(old["costs"]), len(old["limits"]) // 4, np.random.default_rng(0)
    centre, spread = (old[name].reshape(modes, channels) for name in ("centre", "spread"))
    ar, noise = old["ar"].reshape(modes, -1, 9), old["noise"].reshape(modes, -1)[:, :channels]
    rows, lags = [], np.zeros((channels, 9))  # The last is the moving average of the others.
    for mode in np.resize(np.arange(modes), max(2 * modes, 8)):
        shocks = random.standard_normal((50, channels))
        if (relations := old["relations"].reshape(modes, -1, channels)[mode]).any():
            shocks = shocks @ np.linalg.inv(np.eye(channels) + relations.T @ relations)
            shocks /= shocks.std(axis=0)
        for shock in shocks:
            z = (ar[mode, :channels] * lags).sum(axis=1) + np.nan_to_num(noise[mode]) * shock
            lags = np.column_stack([z, lags[:, :7], 0.9 * lags[:, 8] + 0.1 * z])
            rows.append((centre[mode] + spread[mode] * z).astype("<f8").tobytes())
    charts = abs(old["running"].reshape(2, channels, -1)[..., 9:11])
    return rows, ((charts / old["limits"].reshape(2, channels, 2)) ** 2).sum(axis=(0, 2)).tolist()


def _kinds_2(state: State) -> State:
    """Each kind keeps only its own parts, and a detector loses its learner. This step is last."""
    if state["kind"] == "detector":
        kept = {key: state[key] for key in ("kind", "options", "tasks", "senses")}
        return kept | {"features": state["learner"]["features"]}
    own = "time_left" if state["kind"] == "regressor" else ""
    return {k: v for k, v in state.items() if k == own or k not in ("forecasts", "time_left")}


_OPTIONS: Chain[State] = {1: [_options_1], 2: [_options_2]}
_MODEL: Chain[State] = {
    1: [_model_1, _sources_1],
    2: [
        _learner_2,
        _origins_2,
        _matrix_2,
        _sources_2,
        _retraction_2,
        _reference_2,
        _watches_2,
        _forecaster_2,
        _kinds_2,
    ],
}
_CHECKPOINT: Chain[State] = {1: [_pending_1], 2: [_pending_2]}
_RECORD: Chain[tuple[float, list[Any]]] = {1: [_clocks_1], 2: [_observed_2]}
