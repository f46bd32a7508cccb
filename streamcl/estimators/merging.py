"""Pooling what several estimators have learned."""

from collections.abc import Iterable, Mapping
from typing import TypeVar

from streamcl.errors import BadInput, brief
from streamcl.estimators.base import Observer
from streamcl.model.merging import merged_state

E = TypeVar("E", bound=Observer)


def merge(models: Iterable[E] | Mapping[str, E], *, base: E) -> E:
    """A new model that knows what `base` did, and all that its copies have learned since.

    Nothing given is changed. Models that cannot be merged raise `BadInput` with the reason, which
    names them by their keys or their places.

    >>> from copy import deepcopy
    >>> from streamcl import Classifier
    >>> base = Classifier()
    >>> base.learn_many([[rpm] for rpm in range(1000, 1300)], ["idle"] * 300)
    >>> pump, fan = deepcopy(base), deepcopy(base)
    >>> pump.learn_many([[rpm] for rpm in range(100, 200)], ["stalling"] * 100)
    >>> fan.learn_many([[rpm] for rpm in range(3000, 3100)], ["racing"] * 100)
    >>> merge([pump, fan], base=base).predict_many([[150], [1150], [3050]]).tolist()
    ['stalling', 'idle', 'racing']
    """
    if not isinstance(models, Iterable) or isinstance(models, str):
        raise BadInput(f"models is {brief(models)}; give a list of models")
    keyed = models.items() if isinstance(models, Mapping) else enumerate(models)
    named = {f"model {brief(key)}": model for key, model in keyed}
    for name, model in (named | {"the base": base}).items():
        if not isinstance(model, Observer):
            raise BadInput(f"{name} is {brief(model)}; give a model, as streamcl.load returns")
    states = {name: model.__getstate__()["model"] for name, model in named.items()}
    merged = type(base).__new__(type(base))
    pickled = base.__getstate__()
    merged.__setstate__(pickled | {"model": merged_state(pickled["model"], states)})
    return merged
