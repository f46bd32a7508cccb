"""Teaching, scoring and comparing the library's estimators."""

import hashlib

import numpy as np

from streamcl import Classifier, Regressor
from streamcl.storage.archive import pack_state

SGD = {"rule": "sgd", "memory": 0}


def fitted(xs, ys, **options):
    """A regressor if the labels are floats, else a classifier."""
    model = (Regressor if np.asarray(ys).dtype.kind == "f" else Classifier)(**options)
    model.learn_many(xs, ys)
    return model


def one_by_one(model, xs, ys):
    for x, y in zip(xs, ys, strict=True):
        model.learn_one(x, y)
    return model


def accuracy(model, xs, ys):
    return np.mean(model.predict_many(xs) == np.asarray(ys))


def error(model, xs, ys):
    return np.mean(abs(model.predict_many(xs) - ys))


def saved(model):
    """What `save` would write."""
    return pack_state("test", 1, model.__getstate__())


def digest(model):
    """Equal only for estimators that are identical to the bit."""
    return hashlib.sha256(saved(model)).hexdigest()
