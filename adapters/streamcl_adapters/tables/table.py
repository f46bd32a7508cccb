"""Turns the rows of a table into samples, and says what it took them to mean."""

from bisect import bisect_right
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain, compress, repeat, starmap
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute as pc

from streamcl.errors import BadInput, BadSample, OverLimit, brief
from streamcl.results import Kind
from streamcl.wire.requests import NAME_CHARACTERS_MAX
from streamcl_adapters.tables.cells import Column, Read, each_distinct, texts_of
from streamcl_adapters.tables.formats.rows import BadRow, Block, Cells, Rows
from streamcl_adapters.tables.header import folded, listed, matching
from streamcl_adapters.tables.roles import REASONS, is_stamp, role_of
from streamcl_adapters.tables.sample import Inputs, RowCells, RowFeatures, Sample
from streamcl_adapters.tables.spans import Spans
from streamcl_adapters.tables.survey import Choices, Reopen, Survey, left_out_note
from streamcl_adapters.tables.tally import Tally
from streamcl_adapters.tables.targets import Targets
from streamcl_adapters.tables.times import Clock


class Table:
    """Making one reads ahead, and raises BadInput if the table cannot be used as a whole.

    `labels` is the path of a file of spans. Times are read for those and if `timed` is set, or
    with None, if there are any. Without `labelled`, the targets are only kept out of the
    features. `model_kind` and `known` are the kind and the features of a model that exists already.
    """

    def __init__(
        self,
        rows: Rows,
        choices: Choices,
        *,
        reopen: Reopen | None = None,
        labels: str | None = None,
        timed: bool | None = False,
        labelled: bool = True,
        model_kind: Kind | None = None,
        known: Sequence[str] = (),
    ) -> None:
        self.rows, known = rows, () if rows.image else known
        self._choices = choices
        self.survey = survey = Survey(rows, choices, reopen)
        self._keys = [survey.one(name) if name else None for name in choices.keys]
        self._times = [survey.one(name) for name in choices.time]
        has_times = self._times or "time" in survey.roles.values()
        self._clock = (
            self._find_clock() if timed or labels or (timed is None and has_times) else None
        )
        self._spans: Spans | None = None
        self.targets: Targets | None = None
        if labels and self._clock:
            self._spans = Spans(labels, choices, self._clock, model_kind)
            self.targets = self._spans.targets
            self.answers = [c for c in survey.columns if c.name in self.targets.names]
            survey.notes.append(f"Labels come from the {self._spans.count:,} spans of {labels}.")
        else:
            self.answers = survey.targets() if labelled or choices.targets or rows.target else []
            if labelled:
                self.targets = Targets(survey, self.answers, choices.kind, model_kind)
        spellings = _spellings([column.name for column in survey.columns], known)
        others = [*self.answers, *self._times, *filter(None, self._keys)]
        only_known = bool(known) and not labelled
        if only_known and not spellings:
            raise BadInput(f"{rows.name} has none of the model's features: {listed(known)}")
        features = [] if rows.image else survey.features(others, set(spellings), only_known)
        self._features = {spellings.get(column.name, column.name): column for column in features}
        if lacking := sorted(set(known) - set(self._features)):
            survey.notes.append(f"The model also has {listed(lacking)}, which will be missing.")
        self._describe(features)
        self._tally = Tally(rows, choices.skip_bad)
        self._first = deque(map(self._read, survey.first))
        self._tally.check_classes()
        self._tally.check_share()
        self.first_bad = self._tally.first_bad

    @property
    def notes(self) -> list[str]:
        """This may grow as more is read."""
        used = [*self._features.values(), *(self.targets.columns if self.targets else ())]
        respelled = [
            f"Read {brief(rare)} as {brief(usual)} in {brief(column.name)}."
            for column in used
            for rare, usual in column.respelled.items()
        ]
        return [*self.rows.notes, *self.survey.notes, *respelled]

    @property
    def features(self) -> list[str]:
        """Those that have had a value."""
        return [name for name, column in self._features.items() if column.form]

    @property
    def identifiers(self) -> list[Column]:
        """The columns by which a reader of predictions would know a row."""
        telling = [
            c for c in self.survey.columns if self.survey.roles.get(c.name) in ("time", "id")
        ]
        telling += self.survey.columns[:1] if self.rows.image else []  # Its file, or its time.
        columns = [*telling, *self._times, *filter(None, self._keys), *self.answers]
        return [column for column in dict.fromkeys(columns) if column.name]

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        """Every sample, in order. A bad row goes to `skip`, and a pause in the input to `idle`."""
        batches = self._batches(skip, idle)
        return _with_images(batches, self.rows.image, skip) if self.rows.image else batches

    def _batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None]
    ) -> Iterator[list[Sample]]:
        while self._first:
            yield from _between(*self._first.popleft(), skip)
        for block in self.rows.blocks:
            if block is None:
                idle()
                continue
            samples, bad = self._read(block)
            self._tally.check_share()
            yield from _between(samples, bad, skip)
        self._tally.check_classes()

    def _adopt(self, block: Block) -> None:
        """Judge the columns that have had no value so far, or were not there at all."""
        choices, survey = self._choices, self.survey
        for column in (
            survey.grow(self.rows.names, []) if len(self.rows.names) > len(survey.columns) else ()
        ):
            name = [column.name]
            is_wanted = not choices.features or any(matching(w, name) for w in choices.features)
            is_taken = any(matching(w, name) for w in (*choices.ignore, *choices.targets))
            if is_wanted and not is_taken and column.name not in self.rows.spare:
                self._features[column.name] = column
        for own, column in [pair for pair in self._features.items() if pair[1].form is None]:
            column.judge(column.cells(block))
            is_kept = any(matching(w, [column.name]) for w in (*choices.keep, *choices.features))
            if (
                column.form
                and not is_kept
                and column.name not in survey.roles
                and (role := role_of(column))
            ):
                del self._features[own]
                survey.notes.append(left_out_note(REASONS[role], [own]))

    def _find_clock(self) -> Clock:
        survey = self.survey
        if not self._times:
            times = [column for column in survey.columns if survey.roles.get(column.name) == "time"]
            if not times:
                raise BadInput(f"{self.rows.name} shows no column of times; name one with --time")
            self._times = times[:1]
            if len(times) > 1 and times[0].form == times[1].form == "category":
                is_date = not any(":" in cell for cell in times[0].seen)
                is_clock = all(len(cell) < 19 and "/" not in cell for cell in times[1].seen)
                self._times = times[:2] if is_date and is_clock else times[:1]
            elif len(times) > 1 and is_stamp(*times[:2]):
                self._times = times[:2]
        names = [column.name for column in self._times]
        survey.notes.append(f"Times come from {listed(names)}; --time overrides this.")
        first = _joined([column.first for column in self._times]).to_pylist()
        return Clock(" ".join(names), first, self._choices.day_first)

    def _describe(self, features: Sequence[Column]) -> None:
        survey = self.survey
        if not (self.rows.image or (self.features if survey.is_whole else features)):
            causes = " ".join(survey.notes) or "It needs a column with values, besides the target."
            raise BadInput(f"{self.rows.name} has no features to learn from. {causes}")
        for column in features:
            if column.name in self.rows.categories:
                column.form = "category"
        survey.check_numbers([*features, *(self.answers if self.targets else ())])
        if renamed := [c.name for c in features if c.name not in self.rows.names and c.seen]:
            survey.notes.append(f"Some names stand twice, so there are {listed(renamed)}.")
        note = f"Features ({len(self.features)}): {listed(self.features)}."
        if categories := [column.name for column in features if column.form == "category"]:
            note += f" Read as categories: {listed(categories)}."
        if empty := [column.name for column in features if column.form is None]:
            note += f" Empty so far: {listed(empty)}."
        survey.notes.append("Features come from each image." if self.rows.image else note)
        if self.targets:
            survey.notes.append(self.targets.note)
            if gaps := [cell for column in self.targets.columns for cell in column.gaps if cell]:
                survey.notes.append(f"A target of {listed(gaps)} counts as missing.")

    def _read(self, block: Block) -> tuple[list[Sample], list[BadRow]]:
        self._adopt(block)
        count = len(block.lines)
        nothing = Read(np.full(count, None), {})
        xs = {name: column.values(column.cells(block)) for name, column in self._features.items()}
        keys = [
            each_distinct(column.cells(block), partial(_key, column, at < 2)) if column else nothing
            for at, column in enumerate(self._keys)
        ]
        times = ys = nothing
        if self._clock:
            times = each_distinct(
                _joined([c.cells(block) for c in self._times]), self._clock.seconds
            )
        if self._spans:
            places = zip(times.values, keys[0].values, keys[1].values, strict=True)
            ys = Read(np.fromiter((self._spans.label(*place) for place in places), object), {})
        elif self.targets:
            ys = self.targets.read(block)
        reads = [*xs.values(), *keys, times, ys]
        faults = {row: why for read in reversed(reads) for row, why in read.faults.items()}
        inputs = Inputs(
            pa.table({name: pa.array(x.values, from_pandas=True) for name, x in xs.items()})
        )
        fields = zip(
            block.lines,
            map(RowFeatures, repeat(inputs), range(count)),
            ys.values.tolist(),
            map(RowCells, repeat(block), range(count)),
            *(read.values.tolist() for read in (times, *keys)),
            strict=True,
        )
        sound = compress(fields, (row not in faults for row in range(count))) if faults else fields
        samples = list(starmap(Sample, sound))
        bad = {row: BadRow(block.lines[row], faults[row]) for row in sorted(faults)}
        every_bad = sorted([*block.bad, *bad.values()])
        self._tally.add(len(samples), every_bad, *self._classes(block, ys, bad))
        return samples, every_bad

    def _classes(
        self, block: Block, ys: Read, bad: dict[int, BadRow]
    ) -> tuple[Counter[Any], dict[BadRow, Any]]:
        """How many rows each class has, and the class of each bad row. A bad label is its text."""
        if not self.targets or self.targets.kind != "classifier":
            return Counter(), {}
        labels = ys.values.tolist()
        for row in ys.faults:
            labels[row] = RowCells(block, row)[self.targets.columns[0].index]
        return Counter(labels), {bad[row]: labels[row] for row in bad if labels[row] is not None}


def _between(
    samples: list[Sample], bad: Sequence[BadRow], skip: Callable[[BadRow], None]
) -> Iterator[list[Sample]]:
    """Whoever stops at a bad row has had all the samples before it."""
    start = 0
    for row in bad:
        end = bisect_right(samples, row.line, start, key=lambda sample: sample.line)
        yield from filter(None, [samples[start:end]])
        skip(row)
        start = end
    yield from filter(None, [samples[start:]])


def _with_images(
    batches: Iterator[list[Sample]], image: Callable[[int], Any], skip: Callable[[BadRow], None]
) -> Iterator[list[Sample]]:
    """One at a time, since each is large."""
    for sample in chain.from_iterable(batches):
        try:
            x = image(sample.line)
        except (BadSample, OverLimit) as error:
            skip(BadRow(sample.line, str(error)))
        else:
            yield [sample._replace(x=x)]


def _joined(columns: Sequence[Cells]) -> Cells:
    return texts_of(pc.binary_join_element_wise(*map(texts_of, columns), " "))


def _spellings(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The model's name for each column that it has met, perhaps in another letter case."""
    exact = set(names) & set(known)
    loose = {folded(name): name for name in known if name not in exact}
    found = {name: name if name in exact else loose.pop(folded(name), None) for name in names}
    return {name: own for name, own in found.items() if own is not None}


def _key(column: Column, is_needed: bool, text: str) -> str | None:
    if len(text) > NAME_CHARACTERS_MAX:
        raise BadSample(f"{brief(column.name)} has over {NAME_CHARACTERS_MAX} characters")
    if not column.missing.covers(text):
        return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
    if is_needed:
        raise BadSample(f"{brief(column.name)} is empty, and each row needs one")
    return None
