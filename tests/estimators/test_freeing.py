"""An evicted model must give its memory back at once, not at the next full collection."""

import gc
import weakref

import pytest

from streamcl import Classifier, Detector, Regressor


@pytest.mark.parametrize("kind", [Classifier, Regressor, Detector])
def test_a_dropped_model_is_freed_without_the_garbage_collector(kind):
    model = kind()
    model.observe_one({"rpm": 1200.0})
    parts = [weakref.ref(each) for each in (model._model, model._model._features)]
    gc.disable()
    try:
        del model
        assert [part() for part in parts] == [None, None]
    finally:
        gc.enable()
