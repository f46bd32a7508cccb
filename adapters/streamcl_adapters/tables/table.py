"""Turns the rows of a table into samples, and says what it took them to mean."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from streamcl.errors import BadInput, BadSample, brief
from streamcl.results import Kind
from streamcl.wire.requests import NAME_CHARACTERS_MAX
from streamcl_adapters.tables.cells import Column, Missing
from streamcl_adapters.tables.formats.rows import BadRow, Row, Rows
from streamcl_adapters.tables.header import folded, listed, matching
from streamcl_adapters.tables.numerals import finite_numbers
from streamcl_adapters.tables.roles import role_of
from streamcl_adapters.tables.spans import Spans
from streamcl_adapters.tables.survey import Choices, Reopen, Survey, taken
from streamcl_adapters.tables.targets import Targets
from streamcl_adapters.tables.times import Clock

BATCH_ROWS_MAX = 500
BATCH_CELLS_MAX = 32_768
BATCH_WAIT_S = 0.1


class Sample(NamedTuple):
    line: int
    x: dict[str, Any]
    y: Any
    """None if the row has no label."""
    cells: Sequence[str]
    time: float | None = None
    model: str | None = None
    source: str | None = None
    task: str | None = None


class Table:
    """Making one reads ahead, and raises BadInput if the table cannot be used as a whole.

    `labels` is the path of a file of spans. Times are read only for those, or if `timed` is set.
    Without `labelled`, the targets are only kept out of the features. `model_kind` and `known`
    are the kind and the features of a model that exists already.
    """

    def __init__(
        self,
        rows: Rows,
        choices: Choices,
        *,
        reopen: Reopen | None = None,
        labels: str | None = None,
        timed: bool = False,
        labelled: bool = True,
        model_kind: Kind | None = None,
        known: Sequence[str] = (),
    ) -> None:
        self.rows = rows
        self._choices = choices
        self.survey = survey = Survey(rows, choices, reopen)
        self._keys = [survey.one(name) if name else None for name in choices.keys]
        self._times = [survey.one(name) for name in choices.time]
        self._clock = self._find_clock() if timed or labels else None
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
        if known and not labelled:
            if not spellings:
                raise BadInput(f"{rows.name} has none of the model's features: {listed(known)}")
            others += [column for column in survey.columns if column.name not in spellings]
        self._features = survey.features(others, set(spellings))
        self._names = [spellings.get(column.name, column.name) for column in self._features]
        if lacking := sorted(set(known) - set(self._names)):
            survey.notes.append(f"The model also has {listed(lacking)}, which will be missing.")
        self._describe()
        self._prepare()
        self._first = [self._read(row) for row in survey.first]
        survey.refuse_if_mostly_bad(self._first)
        self.first_bad = next((row for row in self._first if isinstance(row, BadRow)), None)

    @property
    def notes(self) -> list[str]:
        """This may grow as more is read."""
        used = [*self._features, *(self.targets.columns if self.targets else ())]
        respelled = [
            f"Read {brief(rare)} as {brief(usual)} in {brief(column.name)}."
            for column in used
            for rare, usual in column.respelled.items()
        ]
        return [*self.rows.notes, *self.survey.notes, *respelled]

    @property
    def features(self) -> list[str]:
        """Those that have had a value."""
        return [name for name, c in zip(self._names, self._features, strict=True) if c.form]

    @property
    def identifiers(self) -> list[Column]:
        """The columns by which a reader of predictions would know a row."""
        telling = [
            c for c in self.survey.columns if self.survey.roles.get(c.name) in ("time", "id")
        ]
        columns = [*telling, *self._times, *filter(None, self._keys), *self.answers]
        return [column for column in dict.fromkeys(columns) if column.name]

    def batches(
        self, skip: Callable[[BadRow], None], idle: Callable[[], None] = lambda: None
    ) -> Iterator[list[Sample]]:
        """Every sample, in order. A bad row goes to `skip`, and a pause in the input to `idle`."""
        size = max(1, min(BATCH_ROWS_MAX, BATCH_CELLS_MAX // len(self.survey.columns)))
        while read := self._first[:size] or self._read_more(idle):
            del self._first[:size]
            batch: list[Sample] = []
            for row in read:
                if isinstance(row, Sample):
                    batch.append(row)
                    continue
                if batch:  # So that whoever stops at a bad row has had all before it.
                    yield batch
                    batch = []
                skip(row)
            if batch:
                yield batch

    def _read_more(self, idle: Callable[[], None]) -> list[Sample | BadRow]:
        rows = taken(self.rows.items, BATCH_ROWS_MAX, BATCH_CELLS_MAX, BATCH_WAIT_S, idle)
        if len(self.rows.names) > len(self.survey.columns):
            self._adopt(self.survey.grow(), [row.cells for row in rows if isinstance(row, Row)])
        return [self._read(row) for row in rows]

    def _adopt(self, new: Sequence[Column], rows: Sequence[Sequence[str]]) -> None:
        """Fields that first come after the survey."""
        choices = self._choices
        for column in new:
            name, cells = [column.name], [r[column.index] for r in rows if column.index < len(r)]
            judged = Column(column.name, column.index, cells, Missing(choices.missing))
            is_wanted = not choices.features or any(matching(w, name) for w in choices.features)
            is_taken = any(matching(w, name) for w in (*choices.ignore, *choices.targets))
            if is_wanted and not (
                is_taken or column.name in self.rows.spare or role_of(judged, cells)
            ):
                self._features.append(column)
                self._names.append(column.name)
        self._prepare()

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
        names = [column.name for column in self._times]
        survey.notes.append(f"Times come from {listed(names)}; --time overrides this.")
        first = zip(*(survey.cells(column.index) for column in self._times), strict=True)
        texts = [" ".join(map(str.strip, parts)).strip() for parts in first]
        return Clock(" ".join(names), texts, self._choices.day_first)

    def _describe(self) -> None:
        survey, features = self.survey, self._features
        if not features:
            causes = (
                " ".join(survey.notes) or "It needs a column that is neither target nor ignored."
            )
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
        survey.notes.append(note)
        if self.targets:
            survey.notes.append(self.targets.note)

    def _prepare(self) -> None:
        """Plain numbers are read all at once, which is several times as fast."""
        named = list(zip(self._names, self._features, strict=True))
        plain = [
            (n, c) for n, c in named if c.form == "number" and c.is_plain and c.mark != "comma"
        ]
        plain = plain if len(plain) > 1 else []
        self._plain_names = [name for name, _ in plain]
        self._pick: Callable[[Sequence[str]], Any] = itemgetter(*[c.index for _, c in plain] or [0])
        self._named = named
        fast = set(self._plain_names)
        self._others = [(name, column) for name, column in named if name not in fast]
        self._sentinels = self._features[0].missing.numbers
        self._is_keyed = any(self._keys) or self._clock is not None

    def _read(self, row: Row | BadRow) -> Sample | BadRow:
        if isinstance(row, BadRow):
            return row
        line, cells = row
        if (short := len(self.survey.columns) - len(cells)) > 0:
            cells = cells + [self.rows.absent or ""] * short
        try:
            x = self._plain(cells)
            for name, column in self._others if x else self._named:
                x[name] = column.value(cells[column.index])
            if self._is_keyed:
                return self._keyed(line, x, cells)
            return Sample(line, x, self.targets.read(cells) if self.targets else None, cells)
        except BadSample as error:
            return BadRow(line, str(error))

    def _plain(self, cells: Sequence[str]) -> dict[str, Any]:
        """Empty unless each of the plain columns holds an ordinary number."""
        if not self._plain_names:
            return {}
        numbers = finite_numbers(self._pick(cells))
        if numbers is None:
            return {}
        if self._sentinels and not self._sentinels.isdisjoint(numbers):
            return {}
        return dict(zip(self._plain_names, numbers, strict=True))

    def _keyed(self, line: int, x: dict[str, Any], cells: Sequence[str]) -> Sample:
        model, source, task = (_key(column, cells) if column else None for column in self._keys)
        for column, key in zip(self._keys, (model, source), strict=False):
            if column and key is None:
                raise BadSample(f"{brief(column.name)} is empty, and each row needs one")
        time = y = None
        if self._clock:
            time = self._clock.seconds(" ".join(cells[c.index].strip() for c in self._times))
        if self._spans and time is not None:
            y = self._spans.label(time, model, source)
        elif self.targets:
            y = self.targets.read(cells)
        return Sample(line, x, y, cells, time, model, source, task)


def _spellings(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The model's name for each column that it has met, perhaps in another letter case."""
    exact = set(names) & set(known)
    loose = {folded(name): name for name in known if name not in exact}
    found = {name: name if name in exact else loose.pop(folded(name), None) for name in names}
    return {name: own for name, own in found.items() if own is not None}


def _key(column: Column, cells: Sequence[str]) -> str | None:
    text = cells[column.index].strip()
    if len(text) > NAME_CHARACTERS_MAX:
        raise BadSample(f"{brief(column.name)} has over {NAME_CHARACTERS_MAX} characters")
    if column.missing.covers(text):
        return None
    return text.removesuffix(".0") if text.removesuffix(".0").isdecimal() else text
