"""This reads the files of an evaluation: first what is taught, and then what is held out."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from msgspec import structs
from streamcl_adapters.tables.sample import Sample

from streamcl.commands.evaluate.holdout import HoldoutScore, SourceSplit
from streamcl.commands.evaluate.prequential import Evaluator
from streamcl.commands.evaluate.summary import Summary
from streamcl.commands.horizon import with_futures
from streamcl.commands.leads import forecast_options
from streamcl.commands.options import LabelOptions, TableOptions
from streamcl.commands.reader import MODELS_MAX, TableReader, by_model, open_table
from streamcl.commands.terminal import counted, say
from streamcl.errors import BadInput, brief
from streamcl.model import Options
from streamcl.results import Kind
from streamcl.vision.encoder import pinned
from streamcl.wire.requests import NAME_CHARACTERS_MAX


class EvaluationJob:
    """With several files and no --source-column, each file is a source."""

    def __init__(
        self,
        options: TableOptions,
        labelling: LabelOptions,
        wanted: dict[str, Any],
        compare: bool,
        has_curve: bool,
    ) -> None:
        self.title = ""
        self.notes: list[str] = []
        self._options, self._labelling = replace(options, encoder=wanted.get("encoder")), labelling
        self._wanted = wanted | {"encoder_digest": pinned(Options.parse(wanted)).encoder_digest}
        self._compare, self._has_curve = compare, has_curve
        self._evaluators: dict[str, Evaluator] = {}
        self._kind: Kind | None = None  # With the next two, as the first file has them.
        self._targets: list[str] = []
        self._features: dict[str, None] = {}

    def run(self, files: list[str], tests: list[str], share: float | None) -> dict[str, Summary]:
        """Give a summary for each model that the files name."""
        split = SourceSplit(share) if share else None
        self._teach(files, split)
        if split:
            if not split.held:
                raise BadInput(
                    f"--holdout-sources {share:g} holds out none of "
                    f"{counted(split.sources, 'source')}; give a larger share, or more sources"
                )
            self._test(files, f"{split.held:,} held-out of {split.sources:,} sources", split)
        elif tests:
            self._test(tests, tests[0] if len(tests) == 1 else f"{len(tests)} test files", None)
        features = list(self._features)
        return {name: Summary(e, features, self._targets) for name, e in self._evaluators.items()}

    def _teach(self, files: list[str], split: SourceSplit | None) -> None:
        for reader, batches in self._read(files):
            for name, samples in self._by_model(batches, split, is_held=False):
                self._evaluator(name, samples).add(samples, reader.record)
            for evaluator in self._evaluators.values():
                evaluator.finish(reader.record)
        if not any(evaluator.model.samples for evaluator in self._evaluators.values()):
            why = "no window has one label throughout; try a smaller --window"
            window = self._wanted.get("window")
            raise BadInput(f"nothing was learned: {why if window else 'all was refused'}")

    def _test(self, files: list[str], title: str, split: SourceSplit | None) -> None:
        holdouts = {
            name: HoldoutScore(e.model, title, e.series_end) for name, e in self._evaluators.items()
        }
        for reader, batches in self._read(files, is_again=split is not None):
            for name, samples in self._by_model(batches, split, is_held=True):
                if name not in holdouts:
                    raise BadInput(f"the model {brief(name)} has rows to test, but none to learn")
                holdouts[name].add(samples, reader.record)
        if not any(holdout.score.samples for holdout in holdouts.values()):
            raise BadInput(
                f"no row of {title} could be scored; each needs a label, the features that were "
                "taught and, with --window, a whole window before it"
            )
        for name, holdout in holdouts.items():
            self._evaluators[name].holdout = holdout

    def _by_model(
        self, batches: Iterator[list[Sample]], split: SourceSplit | None, is_held: bool
    ) -> Iterator[tuple[str, list[Sample]]]:
        for batch in batches:
            kept = [s for s in batch if split.holds_out(s.source) == is_held] if split else batch
            if kept:
                yield from by_model(kept, self.title).items()

    def _read(
        self, files: list[str], is_again: bool = False
    ) -> Iterator[tuple[TableReader, Iterator[list[Sample]]]]:
        """Give each file's reader and batches. What was read before is read again in silence."""
        labelling, is_first = self._labelling, not self.title
        for file in files:
            options = replace(self._options, file=file)
            known = [name for name in self._features if name not in self._targets]
            with open_table(
                options, labelling=labelling, model_kind=self._kind, known=known, embeds=True
            ) as table:
                assert table.targets
                more = f" and {len(files) - 1:,} more" if len(files) > 1 else ""
                self.title = self.title or table.rows.name + more
                if self._kind:  # The first file has settled what is learned.
                    table.notes.remove(table.targets.notes[0])
                self._kind = self._kind or table.targets.kind
                self._targets = self._targets or table.targets.names
                if (len(files) > 1 or not is_first) and not is_again:
                    self.notes.append(f"Reading {table.rows.name}.")
                    say(self.notes[-1])
                reader = TableReader(table, options.strict, self.notes, is_again)
                batches = reader.batches()
                if len(files) > 1 and not options.source_column:
                    batches = _from_source(batches, file)
                if labelling.ahead and labelling.future:
                    flags = labelling.future, table, labelling.ahead
                    batches = with_futures(batches, *flags, self._wanted)
                yield reader, batches
                reader.summarize()
                reader.require_labels(labelling.labels is not None)
                self._features |= dict.fromkeys(table.features if is_first else ())

    def _evaluator(self, name: str, first: list[Sample]) -> Evaluator:
        if name not in self._evaluators:
            if len(self._evaluators) == MODELS_MAX:
                raise BadInput(f"{self.title} names over {MODELS_MAX} models; check --model-column")
            assert self._kind
            forecast = forecast_options(self._labelling.ahead, self._targets, self._wanted, first)
            options = Options.parse(self._wanted | forecast)
            self._evaluators[name] = Evaluator(
                self._kind, options, self._labelling, self._compare, self._has_curve
            )
        return self._evaluators[name]


def _from_source(batches: Iterator[list[Sample]], file: str) -> Iterator[list[Sample]]:
    source = file[-NAME_CHARACTERS_MAX:]
    return ([structs.replace(sample, source=source) for sample in batch] for batch in batches)
