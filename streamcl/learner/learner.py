"""The Learner is the one owner of the posterior and of the kernels' arrays."""

import copy
import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from streamcl.errors import BadSample
from streamcl.learner import merging, minibatch, neighbours, pruning, relabelling, replay_buffer
from streamcl.learner.allocation import LATEST_ROWS, Spare, allocate, extend, scratch
from streamcl.learner.answers import Answers, logit_gaps
from streamcl.learner.deferred import finished
from streamcl.learner.kernel import entries
from streamcl.learner.kernel.arrays import ANSWER_ROWS, FREE, VALUE, Samples
from streamcl.learner.kernel.parts import Arrays
from streamcl.learner.kernel.prequential import ScoreBuffer
from streamcl.learner.linear_head import Head
from streamcl.learner.linear_model import LinearModel, linear_values, output_counts
from streamcl.learner.minibatch import MiniBatch
from streamcl.learner.posterior import Posterior, plan_blocks, weight_count
from streamcl.learner.random_features import Projection
from streamcl.learner.scaler_repair import repair_scalers
from streamcl.learner.shapes import Keyed, Sizes, copied
from streamcl.learner.state import checked_samples, copy_resized, learned_arrays, restore_arrays
from streamcl.numerics.arrays import Bytes, Doubles, Floats, State, from_ring, widened
from streamcl.numerics.bounds import INFINITE
from streamcl.numerics.jit import direct, reference_to
from streamcl.numerics.sampling import evenly
from streamcl.results import LayerSigma
from streamcl.schema.features import Entry, Features
from streamcl.schema.labels import Classes, RegressionTargets
from streamcl.schema.limits import SAMPLE_VALUES_MAX, WEIGHTS_MAX, require_within
from streamcl.schema.options import Options

if TYPE_CHECKING:
    from streamcl.learner.tensor.trainer import Trainer

RELAX_SAMPLES = 1024  # The leak and the pull visit every weight, so they are applied this seldom.
REPAIR_EARLY, RELAX_EARLY = 2, 1  # Samples, so that neither falls where the linear model works.
EPOCH_SEEDS = 2**40  # Seeds for rehearsal in extra epochs start above any sample's number.
INHERITED_SAMPLES = 100  # What the last task's input statistics count for in a new task's.
RELEARNED_MAX, RELEARNING_EPOCHS = 2000, 2  # Of the replay buffer, once two classes have merged.
MERGE_STEPS, MERGE_EPOCHS_MAX = 100_000, 20  # Of rehearsal on the pooled replay buffer.
RELIANCE_ROWS, RELIANCE_MAX = 128, 10  # The samples that it is measured on, and the inputs named.
_NO_COLUMNS, _NO_FACTOR, _NO_ROWS = np.empty((1, 0)), np.empty((0, 0), "f4"), np.empty(0)
_FROZEN_PARTS = "inputs", "linear", "blend", "corrector", "calibrator", "targets", "level_shift"

Packed = tuple[bytes, bytes]
"""An answer and the baseline beside it, as float64, for a late label to score. Empty for none."""


class Learner:
    """A learner predicts and learns rows of checked samples, each under the number of its task.

    Rows are C-contiguous float64, in the columns of `features` and `labels`, with NaN for a gap.
    After each call to `learn`, call `maintain`; `room` says how many rows that call may have.
    """

    def __init__(
        self,
        options: Options,
        features: Features,
        labels: Classes | RegressionTargets,
        heads: int = 1,
    ) -> None:
        self.options, self.features, self.labels = options, features, labels
        self.heads, self._multi_head = heads, options.multi_head
        self._embedded = options.network != "mlp"
        self._targets = labels if isinstance(labels, RegressionTargets) else None
        self.regression = self._targets is not None
        self.check_size(features, labels)
        self._trained = 0  # How many of the learned samples torch has stepped on.
        self._epoch_steps = 0  # Steps taken outside the stream. It seeds the next epoch.
        self._merges = 0  # Of classes. Each renumbers them, and so outdates packed answers.
        self._trainer: Trainer | None = None
        if options.needs_torch:
            from streamcl.learner.tensor import trainer

            self._trainer = trainer.Trainer(options, self.regression)
        self._projection = Projection(options, features)
        self._linear = LinearModel(options, self._projection) if options.random_features else None
        self._allocate(None, Spare())
        reference, rows = self._reference, _NO_COLUMNS
        self._answer_rows = direct(
            entries.answer_rows, reference, 0, rows, True, rows, _NO_FACTOR, _NO_ROWS
        )
        self._learn_rows = direct(
            entries.learn_rows, reference, 0, 0, 0, rows, rows, _NO_ROWS, True, False
        )

    # Inference

    def answer(self, task: int, xs: Doubles, detail: bool) -> Answers:
        """Answer each row. Its result does not depend on the others, to the bit.

        `detail` adds the uncertainty. Raises BadSample if a row holds an infinity.
        """
        head, factor = task if self._multi_head else 0, _NO_FACTOR
        packed = np.empty((len(xs), self._answer_size))
        deviations = np.empty(len(xs)) if detail else _NO_ROWS
        if detail and self._linear and head in self._linear.posteriors:
            factor = self._linear.rounded_factor(head)
        reference, best = self._reference, 0
        if self._embedded:
            for row in range(len(xs)):
                x, own = xs[row : row + 1], (packed[row:], factor, deviations[row:])
                self._embed(self._arrays, reference, head, x)
                best = min(best, self._answer_rows(reference, head, x, True, *own))
        else:
            best = self._answer_rows(reference, head, xs, True, packed, factor, deviations)
        if best == INFINITE:
            raise BadSample("a feature is infinite; send null for a missing reading")
        return Answers(packed, deviations)

    def known(self, task: int) -> Bytes:
        """Flag each class or target that the head has been taught. Do not write to it."""
        known: Bytes = self._arrays.network.known[self._head(task)]
        return known

    def margins(self, task: int, answers: Answers) -> Doubles:
        """Rate how clear each detailed answer is. The lower, the more its label would teach.

        For classes it is the gap between the best two logits, over the linear model's standard
        deviation if there is one. For amounts it is the inverse of the uncertainty.
        """
        deviations = np.where(answers.uncertainty > 0, answers.uncertainty, 1.0)
        if self.regression:
            return 1 / deviations
        gaps = logit_gaps(answers.values, self.known(task))
        return gaps / deviations if self._linear else gaps

    def baseline(self) -> bytes:
        """Pack the latest label. A late label scores it beside the answer that was served."""
        last = self._arrays.scores.last
        return (np.append(last, self._merges) if self._merges else last).tobytes()

    def value(self, task: int, x: Doubles) -> Any:
        """Give the likeliest class or the targets' values, for `x` of shape [1, columns].

        It is None if nothing is known, or if `x` holds an infinity.
        """
        head = task if self._multi_head else 0
        if self._embedded:
            self._embed(self._arrays, self._reference, head, x)
        best = self._answer_rows(self._reference, head, x, True, _NO_COLUMNS, _NO_FACTOR, _NO_ROWS)
        if self._targets and best != INFINITE:
            return self._targets.shaped(self._arrays.work.answer[VALUE].tolist())
        return self.labels.names[best] if best >= 0 else None

    def values(self, task: int, xs: Doubles, corrected: bool) -> Doubles:
        """Give the probabilities or the targets' values, as [rows, outputs].

        It has scratch arrays of its own, so another thread may be predicting meanwhile.
        """
        try:
            arrays, reference = self._idle_views.pop()
        except IndexError:
            arrays, reference = self._new_view()
        arrays.work.head[0], head = -1, self._head(task)
        values = np.empty((len(xs), len(self.labels.names)))
        if self._embedded:
            for x, row in zip(xs[:, None], values[:, None], strict=True):
                self._embed(arrays, reference, head, x)
                entries.answer_rows(reference, head, x, corrected, row, _NO_FACTOR, _NO_ROWS)
        else:
            entries.answer_rows(reference, head, xs, corrected, values, _NO_FACTOR, _NO_ROWS)
        self._idle_views.append((arrays, reference))
        return values

    def frozen(self) -> "Learner":
        """Copy what `values` and the scores need, to stay as it is while this learns.

        The copy is of use until this one grows. It does not cover torch's convolutions.
        """
        twin, view = copy.copy(self), self._idle_views[-1][0]
        parts = {name: copied(getattr(view, name)) for name in _FROZEN_PARTS}
        network = view.network._replace(mu=view.network.mu.copy(), known=view.network.known.copy())
        twin._arrays = view._replace(network=network, scores=copied(view.scores), **parts)
        twin.scores = twin._arrays.scores
        twin._idle_views = [(twin._arrays, reference_to(twin._arrays, entries.lay_out))]
        return twin

    def to_onnx(self, task: int, bounds: tuple[float, float] | None) -> bytes:
        """Write the task's answers, with no short-term correction, as an ONNX file."""
        from streamcl.learner.onnx_graph import Exporter

        exporter = Exporter(self._arrays, self._posterior, self.features, self._head(task))
        return exporter.model(self.labels.names, bounds)

    def encode(self, task: int, xs: Doubles) -> Floats:
        """Turn rows into the first layer's inputs."""
        return minibatch.encoded(self._reference, self._head(task), xs, self.features.rows - 1)

    def infer_task(self, x: Doubles, tasks: list[int]) -> int | None:
        """Choose the likeliest of `tasks` for a row, or None if there is nothing to go by."""
        return neighbours.infer_task(self._arrays, widened(x, len(self._arrays.work.x)), tasks)

    # Training

    def learn(
        self,
        task: int,
        xs: Doubles,
        ys: Doubles,
        trains: bool,
        served: Packed | None = None,
        source: int = 0,
        times: Doubles = _NO_ROWS,
    ) -> None:
        """Test, then train if `trains`. For a late label, the answer tested is `served`.

        The samples are held with their `source` and their `times`, if they have any.
        """
        head, late = task if self._multi_head else 0, served is not None
        if served is not None:
            self._unpack(*served)
        if not self._embedded:
            self._learn_rows(self._reference, head, task, source, xs, ys, times, trains, late)
        else:
            for row, (x, y) in enumerate(zip(xs[:, None], ys[:, None], strict=True)):
                self._embed(self._arrays, self._reference, head, x)
                self._learn_rows(
                    self._reference, head, task, source, x, y, times[row:], trains, late
                )
        if self._linear and trains:
            self._linear.advance(len(xs))

    def room(self) -> int:
        """Count the samples that may be learned before `maintain` has work to do."""
        learned = int(self._arrays.learned[0])
        room = LATEST_ROWS - (learned + REPAIR_EARLY) % LATEST_ROWS
        room = min(room, RELAX_SAMPLES - (learned + RELAX_EARLY) % RELAX_SAMPLES)
        if learned < LATEST_ROWS:
            room = min(room, (1 << learned.bit_length()) - learned)
        if self._trainer:
            room = min(room, self._trained + self.options.batch_size - learned)
        if self._linear:
            room = min(room, self._linear.room(learned))
        return min(room, self.options.memory - self.remembered or room)

    def maintain(self, task: int) -> None:
        """Do the work that falls due by the count of learned samples."""
        arrays, head = self._arrays, self._head(task)
        learned = int(arrays.learned[0])
        if learned - self._trained >= self.options.batch_size:
            self._finish_batch()
        replay_buffer.thin_if_full(arrays)
        has_doubled = learned <= LATEST_ROWS and learned.bit_count() == 1
        if has_doubled or (learned + REPAIR_EARLY) % LATEST_ROWS == 0:
            repair_scalers(arrays, head, self._posterior.view("mu", f"head/{head}"))
            if self.regression:
                self._changed()
        if self._linear:
            self._linear.maintain(arrays, self._reference)
        if (learned + RELAX_EARLY) % RELAX_SAMPLES == 0 and self.options.update_rule.closed_form:
            self._posterior.relax(head, RELAX_SAMPLES)
            self._changed()

    def set_linear_share(self, task: int, share: float) -> None:
        """Give the linear model this share of a regressor's answer, until later errors move it."""
        sums = self._arrays.blend.share_sums[self._head(task)]
        sums[:, 0] = share * sums[:, 1]
        self._changed()

    def train_epochs(self, task: int, xs: Doubles, ys: Doubles, epochs: int, fresh: bool) -> None:
        """Make more passes, in random order, over samples that were learned before."""
        self._finish_batch()
        head, size = self._head(task), self.options.batch_size
        xs = widened(xs, len(self._arrays.work.x))
        for _ in range(epochs):
            random = np.random.default_rng([self.options.seed, self._epoch_steps])
            order = random.permutation(len(xs))
            if self._trainer:
                for first in range(0, len(xs), size):
                    rows = order[first : first + size]
                    batch = MiniBatch(np.full(len(rows), head), xs[rows], ys[rows])
                    self._step(self._trainer, batch, fresh)
            else:
                occasion = EPOCH_SEEDS + self._epoch_steps
                entries.train_rows(self._reference, head, xs, ys, order, fresh, occasion)
            self._epoch_steps += len(xs)
        if self._trainer:
            self._trainer.write_back()

    # Growth and task boundaries

    def check_size(
        self, features: Features, labels: Classes | RegressionTargets, new_task: bool = False
    ) -> None:
        """Refuse to grow past a limit."""
        heads = self.heads + (new_task and self._multi_head)
        blocks = plan_blocks(self.options, features.rows, len(labels.names), heads)
        require_within(weight_count(blocks), WEIGHTS_MAX, "weights", "use a smaller network")
        values = linear_values(self.options, features, len(labels.names), heads)
        require_within(values, SAMPLE_VALUES_MAX, "linear weights", "use fewer 'random_features'")
        values = self.options.memory * (len(features.names) + labels.width)
        require_within(values, SAMPLE_VALUES_MAX, "remembered values", "use a smaller 'memory'")

    def grow(self, features: list[Entry] | None, labels: list[Any] | None) -> None:
        """Make room for more features or labels. No prediction changes."""
        size = self._size()
        if features:
            self.features.add(features)
        if labels:
            self.labels.add(labels)
        fits = not labels and self._posterior.has_room(self.features)
        if fits and extend(self._arrays, self.features, self._projection, size["columns"]):
            self._posterior.extend(self.features)
            self._fully_taught.clear()
            self._changed()
        else:
            self._resize(size)

    def merge_classes(self, old: int, new: int) -> list[int]:
        """Count all that `old` was taught for `new`. Returns each former class's new number."""
        assert isinstance(self.labels, Classes)
        self._absorb_waiting()
        linear = self._linear
        past, rows = self._arrays.replay.samples, replay_buffer.held(self._arrays.replay)
        tasks = np.unique(past.task[rows[past.y[rows, 0] == old]]).tolist()
        numbers = self.labels.remove(old, new)
        relabelling.merge_in_place(self._arrays, self._posterior, old, new, numbers)
        self._merges += 1
        self._resize(self._size())
        if linear:
            linear.merge_classes(self._arrays, old, new)
        past = self._arrays.replay.samples
        for task in tasks:
            own = evenly(rows[past.task[rows] == task], RELEARNED_MAX)
            self.train_epochs(task, past.x[own], past.y[own], RELEARNING_EPOCHS, fresh=False)
        return numbers

    def add_task(self, like: int) -> None:
        """In a multi-head model, give a new task its head, FiLM, scalers and correction."""
        if not self._multi_head:
            return
        self.heads += 1
        if self._linear:
            self._linear.begin_head(self._arrays)
        self._resize(self._size())
        inputs = self._arrays.inputs
        for array in inputs:
            array[-1] = array[like]
        inputs.samples[-1] = np.minimum(inputs.samples[-1], INHERITED_SAMPLES)

    def close_task(self, task: int, validate: Callable[[], float] | None) -> None:
        """Apply PRN and VCL. `validate` gives an accuracy, or the like for regression."""
        self._absorb_waiting()
        methods = self.options.snapshots
        if "prn" in methods and self._arrays.network.last_owner[task] == FREE:
            self._prune(task, validate)
        if "vcl" in methods:
            self._posterior.become_prior()
        self._changed()

    def merge(self, copies: list[tuple[str, "Learner", list[int]]]) -> None:
        """Add what copies of this one have learned. Each has a name, and its tasks' numbers here.

        It must have grown to hold them, and is spoiled by a refusal.
        """
        assert self._linear
        base = self._for_merging()
        parts = [merging.Copy(name, c._for_merging(), base, tasks) for name, c, tasks in copies]
        pool = merging.merge_into(base, parts)
        self._trained = self._linear.absorbed = self.learned
        self._linear.publish(self._arrays, 0)
        if pool:
            self._projection.adopt(pool.relevance)
            self._arrays.linear.taught[0] += output_counts(self._arrays, pool.samples.y)
            self._linear.add(self._arrays, self._reference, 0, pool.samples)
        self._changed()
        rows, past = replay_buffer.held(self._arrays.replay), self._arrays.replay.samples
        epochs = min(math.ceil(MERGE_STEPS / max(len(rows), 1)), MERGE_EPOCHS_MAX)
        self.train_epochs(0, past.x[rows], past.y[rows], epochs, fresh=False)

    # The samples that are held

    def held(self) -> Samples:
        """Copy the samples of the replay buffer and the latest ones, oldest first."""
        return replay_buffer.all_held(self._arrays, len(self.features.names))

    def hold(self, samples: Samples, learned: int) -> None:
        """Hold these samples in place of its own, as what is left of `learned` in all."""
        self._absorb_waiting()
        self._arrays.learned[0] = self._trained = learned
        if self._linear:
            self._linear.recount(learned)
        replay_buffer.replace_all(self._arrays, samples)

    def revise(self, removed: Samples, added: Samples) -> None:
        """Take some samples out of the counts and the linear model's sums, and put others in."""
        self._absorb_waiting()
        for samples, sign in ((added, 1), (removed, -1)):
            self.count_labels(samples.y, sign)
            if self._linear:
                self._linear.adjust(self._arrays, self._reference, samples, sign)

    def forget_scores(self) -> None:
        """Leave the latest answers unscored, as the labels that judged them are in doubt."""
        self.scores.served[:] = self.scores.baseline[:] = np.nan

    def count_labels(self, ys: Doubles, times: int) -> None:
        """Add labels to the counts of what was taught so many times, or take them out."""
        self._arrays.scores.taught[:] += times * output_counts(self._arrays, ys)

    def linear_error(self, samples: Samples) -> float:
        """Find the linear model's leave-one-out error on samples that it has learned."""
        assert self._linear
        self._absorb_waiting()
        return self._linear.leave_one_out(self._arrays, self._reference, samples)

    # What the measures read

    @property
    def samples(self) -> int:
        """The labelled samples that were tested, whether or not they were then learned."""
        return int(self._arrays.scores.samples[0])

    @property
    def learned(self) -> int:
        return int(self._arrays.learned[0])

    @property
    def remembered(self) -> int:
        """The samples in the replay buffer."""
        return int(self._arrays.replay.span[1])

    @property
    def nbytes(self) -> int:
        linear = self._linear.posteriors.values() if self._linear else ()
        size = sum(each.factor.nbytes + each.targets.nbytes for each in linear)
        return size + sum(array.nbytes for array in self._stored().values())

    def has_seen(self, task: int, y: Doubles, times: int) -> bool:
        """Say whether each output in the label has come that often, and is known to the head."""
        taught, known = self._arrays.scores.taught, self._arrays.network.known[self._head(task)]
        outputs = np.flatnonzero(y == y).tolist() if self.regression else [int(y[0])]
        return all(taught[output] >= times and known[output] for output in outputs)

    def untaught(self, task: int) -> list[int]:
        """List the columns in which the task's head has never been taught a value."""
        head = task if self._multi_head else 0
        if head in self._fully_taught:
            return []
        counts = self._arrays.inputs.samples[head, : len(self.features.names)]
        columns: list[int] = np.flatnonzero(counts == 0).tolist()
        if not columns:
            self._fully_taught.add(head)
        return columns

    def target_scales(self, task: int) -> Doubles:
        """Give 1 / standard deviation of each target, and 0 for a constant one."""
        scales: Doubles = self._arrays.targets.inverse[self._head(task)].copy()
        return scales

    def learned_inputs(self, most: int) -> Doubles:
        """Sample the replay buffer evenly or, if that is the smaller, the latest inputs."""
        replay, columns, learned = self._arrays.replay, len(self.features.names), self.learned
        latest = self._arrays.latest.x[:, :columns]
        if len(replay.order) >= len(latest):
            return replay.samples.x.take(evenly(replay_buffer.held(replay), most), 0)[:, :columns]
        numbers = np.arange(max(learned - len(latest), 0), learned)
        return from_ring(latest, evenly(numbers, most))

    def recent_distance(self, span: int, step: int) -> float | None:
        """Rate from 0 to 1 how far every `step`th of the last `span` inputs is from older ones."""
        return neighbours.recent_distance(self._arrays, span, step)

    def reliance(self, task: int) -> dict[str, float]:
        """Give the leading inputs' shares of the linear model's mean squared gradient."""
        arrays, number = self._arrays, self._head(task)
        if not (self._linear and number in self._linear.posteriors):
            return {}
        pool = arrays.replay.samples if self.remembered else arrays.latest
        rows = (
            replay_buffer.held(arrays.replay) if self.remembered else np.flatnonzero(pool.born > 0)
        )
        rows, head = evenly(rows, RELIANCE_ROWS), Head(arrays, self._reference, number)
        rows = rows[pool.head[rows] == number]
        squares = finished(head.squared_gradients(pool.x[rows], pool.y[rows], head.scales()))
        leading = np.argsort(-squares, kind="stable")[:RELIANCE_MAX].tolist()
        names, total = self.features.names, squares.sum()
        return {
            names[at]: round(float(squares[at] / total), 4) for at in leading if squares[at] > 0
        }

    def sigmas(self, task: int) -> list[LayerSigma]:
        return self._posterior.sigma_quantiles(self._head(task))

    def free_capacity(self) -> float | None:
        return pruning.free_capacity(self._posterior)

    # Storage

    def state(self) -> State:
        return {
            "features": [[list(entry) for entry in added] for added in self.features.additions],
            "labels": list(self.labels.names),
            "form": self._targets.form if self._targets else None,
            "trained": self._trained if self._trainer else 0,
            "practised": self._epoch_steps,
            "merges": self._merges,
            "steps": self._trainer.steps if self._trainer else 0,
            "linear": self._linear.state() if self._linear else None,
            "arrays": {key: each.copy() for key, each in self._stored().items()},
        }

    @classmethod
    def from_state(
        cls, state: State, options: Options, labels: Classes | RegressionTargets, tasks: int
    ) -> "Learner":
        """Undo `state`. Raises ValueError, or the error of a missing or mistyped part."""
        features, stored = Features(options), state["arrays"]
        for added in state["features"]:
            features.add([(name, category) for name, category in added])
        if state["labels"]:
            labels.add([state["form"]] * isinstance(labels, RegressionTargets) + state["labels"])
        learner = cls(options, features, labels, heads=len(stored["network.known"]))
        if learner._head(tasks - 1) >= learner.heads:
            raise ValueError("it has more tasks than heads")
        learner._trained, learner._epoch_steps = int(state["trained"]), int(state["practised"])
        learner._merges = int(state["merges"])
        if learner._trainer:
            learner._trainer.steps = int(state["steps"])
        restore_arrays(learner._stored(len(stored["replay.x"])), stored)
        if learner._linear:
            learner._linear.restore(state["linear"], learner._arrays, learner._reference)
        for xs, ys in checked_samples(learner._arrays):
            learner.check_rows(xs, ys)
        learner._changed()
        return learner

    def check_rows(self, xs: Doubles, ys: Doubles) -> None:
        """Check stored categories and classes, which the kernels use as indices unchecked."""
        categories = xs[:, self._arrays.encoding.first_row[: xs.shape[1]] < 0]
        known = (categories < self.features.rows) | np.isnan(categories)
        classes = ys[:0] if self.regression else ys
        if not (known.all() and ((classes >= 0) & (classes < len(self.labels.names))).all()):
            raise ValueError("a stored sample has an unknown category or class")

    def _stored(self, replay_rows: int = 0) -> Keyed:
        replay_rows = replay_rows or replay_buffer.rows_in_use(self._arrays.replay)
        posterior = {
            f"posterior.{key}": self._posterior.stored(key) for key in self._posterior.arrays
        }
        stored = posterior | learned_arrays(self._arrays, self._size(), replay_rows)
        stored.pop("linear.whitening", None)  # It follows from the factor.
        return stored

    def _for_merging(self) -> merging.Learned:
        assert self._linear
        self._absorb_waiting()
        linear = self._linear.posteriors[0]
        return merging.Learned(
            self.features,
            self.labels.names,
            self._arrays,
            self._posterior,
            linear,
            self._projection.relevance,
        )

    def _head(self, task: int) -> int:
        return task if self._multi_head else 0

    def _size(self) -> Sizes:
        return {"columns": len(self.features.names), "input_rows": self.features.rows}

    def _resize(self, size: Sizes) -> None:
        """Move all that was learned, by features of that `_size`, into new arrays."""
        learned = learned_arrays(self._arrays, size, replay_buffer.rows_in_use(self._arrays.replay))
        self._allocate(self._posterior, Spare.for_growth(self.features))
        copy_resized(learned, self._arrays)
        if self._linear:
            self._linear.resume(self._arrays, self._reference)

    def _allocate(self, before: Posterior | None, spare: Spare) -> None:
        options, features, heads = self.options, self.features, self.heads
        self._posterior = Posterior(
            options, features, len(self.labels.names), heads, before, spare.rows
        )
        self._arrays = allocate(
            options, features, self.labels, self._posterior, self._projection, heads, spare
        )
        self._reference = reference_to(self._arrays, entries.lay_out)
        self.scores: ScoreBuffer = self._arrays.scores
        """The latest prequential results, for reading only."""
        self._answer_size = self._arrays.work.answer.size
        self._idle_views = [self._new_view()]
        self._fully_taught: set[int] = set()
        self._changed()

    def _new_view(self) -> tuple[Arrays, Arrays]:
        """Make a view of the arrays that has scratch of its own, and a reference to it."""
        path, work = scratch(self.options, self._arrays.network, len(self._arrays.work.x))
        arrays = self._arrays._replace(path=path, work=work)
        return arrays, reference_to(arrays, entries.lay_out)

    def _changed(self) -> None:
        """Forget the last prediction, after a write to the posterior from Python."""
        self._arrays.work.head[0] = -1
        if self._trainer:
            self._trainer.attach(self._posterior)

    def _embed(self, arrays: Arrays, reference: Arrays, head: int, x: Doubles) -> None:
        """Run the convolutions for the next kernel call: on one row, or batches would differ."""
        assert self._trainer
        inputs = minibatch.encoded(reference, head, x, self.features.rows - 1)
        last_owner = int(arrays.network.last_owner[head])
        arrays.path.embedding[:] = self._trainer.embed(inputs, head, last_owner)

    def _unpack(self, packed_answer: bytes, packed_baseline: bytes) -> None:
        """Fill `arrays.late`. Outputs that have come since were not served.

        An answer from before a merge of classes counts as none.
        """
        answer, baseline = self._arrays.late
        answer[:], baseline[:] = 0, np.nan
        if self.regression:
            answer[VALUE] = np.nan
        elif np.frombuffer(packed_baseline, "<f8")[1:].sum() != self._merges:
            return
        served = np.frombuffer(packed_answer, "<f8").reshape(ANSWER_ROWS, -1)[:, : answer.shape[1]]
        answer[:, : served.shape[1]] = served
        last = np.frombuffer(packed_baseline, "<f8")[: len(baseline)]
        baseline[: len(last)] = last

    def _absorb_waiting(self) -> None:
        """Bring both predictors up to the latest sample."""
        self._finish_batch()
        if self._linear:
            self._linear.absorb(self._arrays, self._reference)

    def _finish_batch(self) -> None:
        """Let torch step on the samples that have come since its last step."""
        if self._trainer and self.learned > self._trained:
            latest = self._arrays.latest
            rows = np.arange(self._trained, self.learned) % len(latest.x)
            batch = MiniBatch(latest.head[rows], latest.x[rows], latest.y[rows])
            self._step(self._trainer, batch, fresh=True)
            self._trainer.write_back()
        self._trained = self.learned

    def _step(self, trainer: "Trainer", batch: MiniBatch, fresh: bool) -> None:
        count, width = len(batch.xs) if fresh else 0, self.features.rows - 1
        if fresh:
            batch = minibatch.with_rehearsal(self._arrays, batch, trainer.steps)
        for part, own in minibatch.split(batch, count, self.options.rehearsal_batch_size):
            trainer.step(minibatch.grouped(self._arrays, self._reference, part, own, width))

    def _prune(self, task: int, validate: Callable[[], float] | None) -> None:
        """Prune, tune what is kept on the task's samples in the replay buffer, and freeze it."""
        options, posterior, replay = self.options, self._posterior, self._arrays.replay

        def score() -> float:
            assert validate
            self._changed()
            return validate()

        share = options.keep_share
        if validate:
            share = pruning.least_share(posterior, score, options.prune_drop or 0)
        last_owner = self._arrays.network.last_owner
        owner = min(int((last_owner != FREE).sum()), FREE - 1)
        # An owner is one byte. The tasks that share the last one keep no weights of their own.
        masks = pruning.prune_in_place(posterior, share * (owner < FREE - 1))
        self._changed()
        rows, past = replay_buffer.held(replay), replay.samples
        rows = rows[past.task[rows] == task]
        self.train_epochs(task, past.x[rows], past.y[rows], options.prune_epochs, fresh=False)
        pruning.freeze_in_place(posterior, masks, owner)
        last_owner[task] = owner
        replay_buffer.close_task(replay, task, options.seed)
