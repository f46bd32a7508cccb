"""Each method is a set of options."""

from typing import Any

Settings = dict[str, Any]

# The papers have no rehearsal, linear model, probes, scaling or slow forces. Each task has a head.
PLAIN: Settings = {
    "memory": 0,
    "random_features": 0,
    "rehearsals": 0,
    "probe_share": 0,
    "scale": False,
    "smoothing": 0,
    "pull": 0,
    "horizon": 2**53,
    "task_heads": True,
}
_BAYESIAN: Settings = {"rule": "bbb", "batch_size": 64}
_ORDINARY: Settings = {"rule": "sgd"}
# The memory is there to tune the kept weights on, and the library smooths labels when it has one.
_PRUNED: Settings = {"snapshots": ["prn"], "memory": 5000, "prune_epochs": 2, "smoothing": 0.05}
_FROZEN: Settings = {"snapshots": ["prn"], "keep_share": 1, "prune_epochs": 0}
_VCL: Settings = _BAYESIAN | {"snapshots": ["vcl"], "prior_mix": 1}
_FILM: Settings = _VCL | {"snapshots": ["vcl", "film"]}

METHODS: dict[str, Settings] = {
    "blll-reg": _BAYESIAN | {"rule": "bbb-reg"},
    "blll-prn": _BAYESIAN | _PRUNED,
    "reg": {"rule": "reg"},
    "bayes": {"rule": "bayes"},
    "reg-prn": {"rule": "reg"} | _PRUNED,
    "reg-vcl": {"rule": "reg", "snapshots": ["vcl"]},
    "reg-film": {"rule": "reg", "snapshots": ["film"]},
    "vcl": _VCL,
    "vcl-film": _FILM,
    "vcl-scale": _FILM | {"film": "scale"},
    "vcl-shift": _FILM | {"film": "shift"},
    "blll-ft": _BAYESIAN,
    "blll-fe": _BAYESIAN | _FROZEN,
    "blll-jt": _BAYESIAN,
    "ord-ft": _ORDINARY,
    "ord-fe": _ORDINARY | _FROZEN,
    "ord-jt": _ORDINARY,
}
JOINT = ("blll-jt", "ord-jt")
REFERENCES = ("blll-ft", "blll-fe", "blll-jt", "ord-ft", "ord-fe", "ord-jt")
BLLL = ("blll-reg", "blll-prn", "reg", "bayes", "reg-prn", *REFERENCES)
FILM = ("vcl", "vcl-film", "vcl-scale", "vcl-shift")
