"""The torch path: any network, sampled weights, mini-batches and any device."""

from importlib.util import find_spec

from streamcl.errors import BadOption

if find_spec("torch") is None:
    raise BadOption(
        "this model's options need torch, which is not installed; run: pip install torch"
    )
