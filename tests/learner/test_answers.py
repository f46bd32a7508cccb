"""A batch's answers, against those of its rows one at a time."""

import numpy as np
import pytest

from benchmarks.harness.streams import states, surface
from streamcl.errors import BadSample
from tests.support.estimators import fitted


@pytest.mark.parametrize("stream", [states, surface])
@pytest.mark.parametrize("options", [{}, {"random_features": 0}, {"rule": "sgd"}])
def test_a_row_is_answered_alike_in_any_batch(stream, options):
    learner, xs = fitted(*stream(300), **options)._model.learner, stream(11, seed=1)[0]
    xs[3, 2] = np.nan
    whole = learner.answer(0, xs, detail=True)
    assert np.isnan(whole.uncertainty).all() == (options == {"rule": "sgd"})
    for rows in (slice(0, 1), slice(3, 4), slice(1, 7), slice(10, 11)):
        part = learner.answer(0, xs[rows], detail=True)
        assert part.packed.tobytes() == whole.packed[rows].tobytes()
        assert part.uncertainty.tobytes() == whole.uncertainty[rows].tobytes()
        assert learner.margins(0, part).tobytes() == learner.margins(0, whole)[rows].tobytes()
    assert (learner.answer(0, xs, detail=False).values == whole.values).all()
    if stream is states:
        expected = [learner.labels.names[best] for best in whole.values.argmax(axis=1)]
    else:
        expected = whole.values[:, 0].tolist()
        assert (whole.half_widths > 0).all()
    assert [learner.value(0, x) for x in xs[:, None]] == expected


def test_an_infinite_row_is_refused():
    learner, xs = fitted(*states(20))._model.learner, states(3, seed=1)[0]
    xs[1, 0] = np.inf
    with pytest.raises(BadSample, match="infinite"):
        learner.answer(0, xs, detail=False)
