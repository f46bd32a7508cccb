"""This module writes one head of a dense learner as an ONNX graph, in float64.

It follows `kernel.learning` from `run_predictors` to `conclude`, with no short-term correction.
"""

import json
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from streamcl.learner.architecture import dense_names, film_name
from streamcl.learner.kernel import blend, calibrator, linear, scaling
from streamcl.learner.kernel.arrays import PANEL
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.posterior import Posterior
from streamcl.numerics.arrays import Doubles
from streamcl.numerics.bounds import ABSURD, LARGEST
from streamcl.schema.features import Features

OPSET, IR_VERSION = 17, 8  # Old enough for the runtimes on robots.


class Tensor:
    """A tensor is a value in a graph. Arithmetic on it adds nodes to the graph's list."""

    def __init__(self, nodes: list[Any], name: str) -> None:
        self.nodes, self.name = nodes, name

    def apply(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        """Add a node with this as its first input. Other inputs may be arrays or numbers."""
        inputs = [self.name, *(self.constant(each).name for each in others)]
        return self._added(operator, inputs, attributes)

    def constant(self, value: Any) -> "Tensor":
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        array = array if array.dtype in (np.int64, np.bool_) else array.astype(np.float64)
        return self._added("Constant", [], {"value": numpy_helper.from_array(array)})

    def _added(self, operator: str, inputs: list[str], attributes: dict[str, Any]) -> "Tensor":
        name = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return Tensor(self.nodes, name)

    def __add__(self, other: Any) -> "Tensor":
        return self.apply("Add", other)

    def __sub__(self, other: Any) -> "Tensor":
        return self.apply("Sub", other)

    def __mul__(self, other: Any) -> "Tensor":
        return self.apply("Mul", other)

    def __truediv__(self, other: Any) -> "Tensor":
        return self.apply("Div", other)

    def __matmul__(self, other: Any) -> "Tensor":
        return self.apply("MatMul", other)

    def within(self, limit: float) -> "Tensor":
        return self.apply("Clip", -limit, limit)

    def columns(self, places: Any) -> "Tensor":
        return self.apply("Gather", np.array(places, np.int64), axis=1)

    def as_numbers(self) -> "Tensor":
        return self.apply("Cast", to=TensorProto.DOUBLE)

    def sum_of_squares(self) -> "Tensor":
        return self.apply("ReduceSumSquare", axes=[1])

    def less_largest(self) -> "Tensor":
        return self - self.apply("ReduceMax", axes=[1])

    def usual_over(self, usual: float) -> "Tensor":
        """The ratio of `usual` to this, and at most 1."""
        usual = max(usual, 1 / LARGEST)
        return self.constant(usual) / self.apply("Max", usual)


class Exporter:
    """An exporter builds the graph. A feature that has numbers gives only those, and no text."""

    def __init__(self, arrays: Arrays, posterior: Posterior, features: Features, head: int) -> None:
        self._arrays, self._posterior, self._head = arrays, posterior, head
        self._known = np.flatnonzero(arrays.network.known[head])
        self._names = list(dict.fromkeys(features.names))
        places = {name: place for place, name in enumerate(self._names)}
        self._numeric = np.array([*features.numeric.values()], np.int64)
        self._categories: dict[str, list[str]] = {
            name: [] for name in features.categorical if name not in features.numeric
        }
        entries = []
        for (name, category), row in features.categories.items():
            if (listed := self._categories.get(name)) is not None and category is not None:
                entries.append((places[name], len(listed), row))
                listed.append(category)
        category_places, codes, self._category_rows = np.array(entries, np.int64).reshape(-1, 3).T

        x = Tensor([], "x")
        self._gaps = x.apply("IsNaN").as_numbers()
        numbers = x.columns([*map(places.get, features.numeric)])
        self._is_gap = numbers.apply("IsNaN")
        self._numbers = numbers.within(LARGEST)
        self._one_hot = (x.columns(category_places) - codes.astype(float)).apply("Abs")
        self._one_hot = self._one_hot.apply("Less", 0.5).as_numbers()
        self._counts = np.zeros(len(self._names))
        for name, column in (features.categorical | features.numeric).items():
            self._counts[places[name]] = arrays.inputs.samples[head, column]

    def model(self, labels: list[Any], bounds: tuple[float, float] | None) -> bytes:
        """The file. `labels` name all the outputs, and `bounds` limit a regressor's answers."""
        is_regression = self._arrays.config.regression
        outputs = (
            self._targets(self._network()) if is_regression else self._classes(self._network())
        )
        outputs = outputs.apply("Clip", *bounds) if bounds else outputs
        taught = (self._counts > 0).astype(float)
        is_empty = (self._gaps @ taught[:, None]).apply("Greater", max(taught.sum(), 1) - 0.5)
        outputs = is_empty.apply("Where", np.nan, outputs)
        name, key = ("y", "targets") if is_regression else ("probabilities", "classes")
        graph = helper.make_graph(
            [*outputs.nodes, helper.make_node("Identity", [outputs.name], [name])],
            "streamcl",
            [helper.make_tensor_value_info("x", TensorProto.DOUBLE, ["rows", len(self._names)])],
            [helper.make_tensor_value_info(name, TensorProto.DOUBLE, ["rows", len(self._known)])],
        )
        opsets = [helper.make_opsetid("", OPSET)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=IR_VERSION)
        metadata = {
            "features": self._names,
            "categories": self._categories,
            key: [labels[output] for output in self._known],
        }
        helper.set_model_props(model, {key: json.dumps(value) for key, value in metadata.items()})
        return bytes(model.SerializeToString())

    def _network(self) -> Tensor:
        """The network's outputs, from its first layer's numbers, knots and categories."""
        arrays, head, at = self._arrays, self._head, self._numeric
        inverse, is_seen = arrays.inputs.inverse[head, at], arrays.inputs.samples[head, at] > 0
        z = self._numbers.within(ABSURD)
        if arrays.config.scale:
            z = ((self._numbers - arrays.inputs.mean[head, at]) * inverse).within(LARGEST)
            z = z * scaling.SOFT_LIMIT / (z.apply("Abs") + scaling.SOFT_LIMIT)
        z = self._is_gap.apply("Where", 0.0, z)
        first_rows, knots = arrays.encoding.first_row[at], arrays.encoding.knots[at]
        knots = knots * (is_seen & (inverse > 0))
        owners = np.repeat(np.arange(len(at)), knots)
        steps = np.arange(len(owners)) - np.repeat(np.cumsum(knots) - knots, knots)
        spans = (
            z.columns(owners).within(scaling.KNOT_SPAN) + scaling.KNOT_SPAN
        ) / scaling.KNOT_SPAN
        distances = (spans * ((knots[owners] - 1) / 2) - steps.astype(float)).apply("Abs")
        hats = (distances * -1.0 + 1.0).apply("Relu")
        values = (z * is_seen.astype(float)).apply("Concat", hats, self._one_hot, axis=1)
        rows: Any = np.r_[first_rows, first_rows[owners] + 1 + steps, self._category_rows]
        *hidden, last = dense_names(self._posterior.options, head)
        for name in hidden:
            weights = self._weights(name)
            values, rows = values @ weights[rows] + weights[0], slice(1, None)
            if film_name(name, head) in self._posterior.blocks:
                scales, shifts = self._posterior.view("mu", film_name(name, head))
                values = values * scales + shifts
            values = values.apply("Relu")
        weights = self._posterior.view("mu", last)[:, self._known]
        outputs: Tensor = values @ weights[rows] + weights[0]
        return outputs

    def _weights(self, name: str) -> Any:
        """A hidden layer's weights. A task that pruning has closed sees none of later tasks'."""
        weights, last_owner = self._posterior.view("mu", name), self._arrays.network.last_owner
        if "owner" not in self._posterior.arrays:
            return weights
        return weights * (self._posterior.view("owner", name) <= last_owner[self._head])

    def _linear(self) -> tuple[Tensor, Tensor, Tensor]:
        """The linear model's leading features, its means, and its variance over those features."""
        model, head, at = self._arrays.linear, self._head, self._numeric
        z = (self._numbers - model.centre[head, at]) * model.inverse[head, at]
        z = z.within(linear.DEVIATIONS_MAX)
        z = self._is_gap.apply("Where", 0.0, z / (z.apply("Abs") + 1.0).apply("Sqrt"))
        absorbed = model.absorbed_rows[head, self._category_rows]
        rows = model.projection_row[np.r_[self._arrays.encoding.first_row[at], self._category_rows]]
        inputs = z.apply("Concat", self._one_hot * absorbed, axis=1)
        features = (inputs @ model.projection[rows] + model.projection[0]).apply("Relu")
        count = min(model.projection.shape[1], linear.LEADING_FEATURES)
        whitening, leading = np.zeros((count, count)), features.columns(range(count))
        for first in range(0, count, PANEL):
            start, size = PANEL * sum(range(first // PANEL + 1)), first + PANEL
            whitening[:size, first:size] = model.whitening[head, start : start + size]
        means = features @ model.weights[head, self._known].T
        return leading, means, (leading @ whitening).sum_of_squares()

    def _discount(self, variance: Tensor) -> Tensor:
        model, head = self._arrays.linear, self._head
        age = max(model.samples[head] / blend.DISCOUNT_AFTER, 1.0)
        power = min(np.log(age), blend.DISCOUNT_POWER_MAX) * self._arrays.blend.rehearsed
        return variance.usual_over(model.usual_variance[head]).apply("Pow", power)

    def _classes(self, network: Tensor) -> Tensor:
        if not self._arrays.config.blends:
            return network.apply("Softmax", axis=1)
        own, model, head = self._arrays.blend, self._arrays.linear, self._head
        (leading, means, variance), at = self._linear(), (head, self._known)
        a, b = blend.WEIGHTS if own.rehearsed else blend.WEIGHTS_UNREHEARSED
        age = own.ages[at] / blend.FORGOTTEN_AFTER * (not own.rehearsed)
        absorbed = model.absorbed[at] / np.maximum(model.taught[at], 1)
        network = (network + own.class_offsets[at]).less_largest() * (a / (1 + age * age))
        means = (means * own.class_scales[at]).less_largest() * (b * absorbed)
        distance = (leading - own.recent_features[head]).sum_of_squares()
        nearness = distance.usual_over(own.usual_distance[head]).apply("Pow", 2.0)
        gains = [nearness * gain + 1.0 for gain in own.gains[head, :, 0]]
        is_usual = self._counts > min(model.samples[head], scaling.HORIZON) / 2
        lacks = (self._gaps @ is_usual[:, None].astype(float)).apply("Greater", 0.0)
        variance = lacks.apply("Where", model.usual_variance[head], variance)
        excess = variance * calibrator.VARIANCE_GAIN + 1.0
        excess = excess / (1 + calibrator.VARIANCE_GAIN * model.usual_variance[head])
        widening: Tensor = excess.apply("Sqrt").apply("Clip", 1.0, calibrator.WIDENING_MAX)
        means = means * self._discount(variance) * widening.apply("Pow", -2.0 * own.rehearsed)
        logits: Tensor = network * gains[0] + means * gains[1]
        return (logits / widening).apply("Softmax", axis=1)

    def _targets(self, network: Tensor) -> Tensor:
        arrays, at = self._arrays, (self._head, self._known)
        mean: Doubles = arrays.targets.mean[at]
        if arrays.config.blends:
            _, means, variance = self._linear()
            values = means * arrays.linear.unit[at] + arrays.linear.level[at]
            z = ((values - mean) * arrays.targets.inverse[at]).within(scaling.TARGET_CLIP)
            products, squares = arrays.blend.share_sums[at].T
            shares = (products / np.maximum(squares, 1 / LARGEST**2)).clip(0, 1)
            network = network + (z - network) * self._discount(variance) * shares
        spreads: Doubles = np.sqrt(arrays.targets.variance[at])
        return network * spreads + mean
