"""Chooses the columns that can teach, and names each of the others with its reason."""

from collections import defaultdict
from collections.abc import Sequence

from streamcl.errors import BadInput, brief
from streamcl.samples import looks_misnamed
from streamcl_adapters.tables.cells import NEEDS_MARK, Column
from streamcl_adapters.tables.formats.rows import Block, Cells
from streamcl_adapters.tables.header import all_matching, folded, listed
from streamcl_adapters.tables.numerals import BRACKETED, DOUBTFUL
from streamcl_adapters.tables.roles import role_of, sentinel_of
from streamcl_adapters.tables.survey import Survey

_LAST_RESORTS = ("times", "ids", "evenly rising")


class Features:
    """These are a table's feature columns, by the model's names. None of `used` is one."""

    def __init__(self, survey: Survey, used: Sequence[Column]) -> None:
        self._survey, self._rows, options = survey, survey.rows, survey.rows.options
        self.columns: dict[str, Column] = {}
        self._chosen, self._ignored, self._kept = (
            {column.name for name in names for column in survey.named(name)}
            for names in (options.features, options.ignore, options.keep)
        )
        self._kept |= {one.name for one, *more in map(survey.named, options.features) if not more}
        for column in (c for c in used if c.name in self._chosen & self._kept):
            raise BadInput(
                f"{brief(column.name)} is named by --feature, but it is also the target, the time "
                "or a row's key; name it only once"
            )
        known, note = () if self._rows.image else options.known, self._rows.notes.append
        self._spellings = _spellings([column.name for column in survey.columns], known)
        self._only_known = bool(known) and not options.labelled
        if self._only_known and not self._spellings:
            raise BadInput(f"{self._rows.name} has none of the model's features: {listed(known)}")
        for column in (c for c in survey.columns if c.seen and not c.name):
            note(f"Left out column {column.index + 1}, which has no name.")
        others = [column for column in survey.columns if column.name and column not in used]
        self._choose([] if self._rows.image else others)
        if lacking := sorted(set(known) - set(self.columns)):
            strange = [c.name for c in others if c.name not in self._spellings and not c.role]
            if self._only_known and looks_misnamed(len(self.columns), len(strange), len(known)):
                raise BadInput(
                    f"{self._rows.name} lacks the model's {listed(lacking)}, and has "
                    f"{listed(strange)}, which the model does not know; rename those columns"
                )
            note(f"The model also has {listed(lacking)}, which will be missing.")
        has_some = self.names if survey.is_whole else self.columns
        if not (has_some or self._rows.image or options.ahead):
            why = " ".join(self._rows.notes) or "It needs a column with values, besides the target."
            raise BadInput(f"{self._rows.name} has no features to learn from. {why}")

    @property
    def names(self) -> list[str]:
        """Name the features that have had a value."""
        return [name for name, column in self.columns.items() if column.form]

    def read(self, block: Block) -> dict[str, Cells]:
        """Give a block's features, after judging each column that is new or was empty so far."""
        options, fresh = self._rows.options, self._survey.grow(self._rows.names, [])
        names = [column.name for column in fresh]
        self._chosen.update(all_matching(options.features, names))
        self._kept.update(all_matching([*options.keep, *options.features], names))
        self._ignored.update(all_matching([*options.ignore, *options.targets], names))
        for column in (fresh := fresh + [c for c in self.columns.values() if c.form is None]):
            column.judge(column.cells(block))
            column.role = role_of(column)
        self._choose(fresh)
        return {name: column.values(block) for name, column in self.columns.items()}

    def describe(self, targets: Sequence[Column]) -> None:
        """Say how the cells are read, and stop at a number that could be read two ways."""
        columns, note = list(self.columns.values()), self._rows.notes.append
        numeric = [column for column in (*columns, *targets) if column.form == "number"]
        for column in (column for column in numeric if column.mark is None):
            for cell in filter(DOUBTFUL.match, column.not_plain):
                lines = [line for block in self._survey.first for line in block.lines]
                line = lines[column.first.index(cell).as_py()]
                raise BadInput(f"{self._rows.unit} {line}: {column.bad(cell, NEEDS_MARK)}")
        if any(column.mark == "comma" for column in numeric):
            note("Numbers have decimal commas; --decimal overrides this.")
        if signed := [c.name for c in numeric if any(map(BRACKETED.search, c.not_plain))]:
            note(f"In {listed(signed)}, brackets or a minus after a number make it negative.")
        if with_units := [f"{column.name} in {column.unit}" for column in numeric if column.unit]:
            note(f"Read as numbers, without their units: {listed(with_units)}.")
        odd = {column.name: sentinel_of(column) for column in numeric}
        if number := next(filter(None, odd.values()), None):
            where = listed([name for name in odd if odd[name] == number])
            note(f"If {number:g} in {where} means no reading, pass --missing {number:g}")
        if renamed := [c.name for c in columns if c.seen and c.name != self._rows.names[c.index]]:
            note(f"Some names stand twice, so there are {listed(renamed)}.")
        names = self.names + [target.name for target in targets if self._rows.options.ahead]
        summary = f"Features ({len(names)}): {listed(names)}."
        for form, title in (("category", "Read as categories"), (None, "Empty so far")):
            if own := [column.name for column in columns if column.form == form]:
                summary += f" {title}: {listed(own)}."
        note("Features come from each image." if self._rows.image else summary)

    def _choose(self, columns: Sequence[Column]) -> None:
        allowed = self._chosen | self._kept if self._rows.options.features else None
        wanted = (c for c in columns if allowed is None or c.name in allowed)
        reasons = {c: self._reason(c) for c in wanted if c.name not in self._ignored}
        # With nothing else to learn from, numbers are features, whatever they look like.
        is_bare = not (self.columns or self._rows.options.ahead)
        is_bare &= {*reasons.values()} <= {*_LAST_RESORTS, "no readings"}
        left_out = defaultdict[str, list[str]](list)
        for column, reason in reasons.items():
            name = self._spellings.get(column.name, column.name)
            if reason is None or (is_bare and column.form == "number" and reason in _LAST_RESORTS):
                self.columns[name] = column
                column.form = "category" if column.name in self._rows.categories else column.form
            elif reason == "evenly rising" and not self._rows.options.known:
                raise BadInput(
                    f"{brief(name)} of {self._rows.name} rises evenly; pass --time {brief(name)} "
                    f"if it is the time, or --keep {brief(name)} if it is a reading"
                )
            else:
                self.columns.pop(name, None)
                left_out[reason].append(column.name)
        for why, names in left_out.items():
            self._rows.notes.append(f"Left out as {why}: {listed(names)}. --keep overrides this.")

    def _reason(self, column: Column) -> str | None:
        if column.name in self._kept or column.name in self._spellings:
            return None
        if column.name in self._rows.spare and column.name not in self._chosen:
            return "no readings"
        return column.role or ("unknown to the model" if self._only_known else None)


def _spellings(names: Sequence[str], known: Sequence[str]) -> dict[str, str]:
    """The model's name for each column that it has met, perhaps in another letter case."""
    exact = set(names) & set(known)
    loose = {folded(name): name for name in known if name not in exact}
    found = {name: name if name in exact else loose.pop(folded(name), None) for name in names}
    return {name: own for name, own in found.items() if own is not None}
