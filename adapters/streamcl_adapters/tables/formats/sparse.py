"""The formats of machine-learning collections: Weka's ARFF, and LIBSVM."""

import re
from collections.abc import Iterator

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.lines import COMMENT, Lines
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, BadRow, Columns, Item, Row, Rows

ARFF_STARTS = re.compile(r"\s*@(relation|attribute)\b", re.IGNORECASE)
LIBSVM_STARTS = re.compile(r"\s*[^\s:]+(\s+qid:\S+)?(\s+\d+:[^\s:]+)+\s*(#.*)?$")
LIBSVM_TARGET = "label"

_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_VALUE = re.compile(rf"(?:{_QUOTED}|[^,\t])*")
_WEIGHT = re.compile(r",\s*\{[\d.]+\}\s*$")


def read_arff(lines: Lines) -> Rows:
    names: list[str] = []
    zeros, nominal = [], set()
    for text in lines:
        if text is None or not text.strip() or COMMENT.match(text):
            continue
        if text.strip().lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(text):
            name, form = _bare(attribute[1]), attribute[2].strip()
            if form.lower().startswith("relational") or len(names) == COLUMNS_MAX:
                fault = "is relational" if len(names) < COLUMNS_MAX else "is one too many"
                raise BadInput(f"attribute {brief(name)} of {lines.name} {fault}; remove it")
            names.append(name)
            # A sparse row leaves out zeros, and the first of a list of values counts as zero.
            zeros.append(_bare(_values(form[1:].rstrip("}"))[0]) if form[0] == "{" else "0")
            if form[0] == "{":
                nominal.add(name)
        elif not ARFF_STARTS.match(text):
            raise BadInput(f"line {lines.number} of {lines.name} is neither @attribute nor @data")
    if not names:
        raise BadInput(f"{lines.name} declares no @attribute")
    return Rows(
        name=lines.name,
        names=names,
        items=_arff_items(lines, zeros),
        notes=lines.notes,
        target=names[-1],
        categories=nominal,
    )


def read_libsvm(lines: Lines) -> Rows:
    columns = Columns(absent="0")
    return Rows(
        name=lines.name,
        names=columns.names,
        items=_libsvm_items(lines, columns),
        notes=lines.notes,
        absent="0",
        target=LIBSVM_TARGET,
        spare={"amount", "qid"},
    )


def _arff_items(lines: Lines, zeros: list[str]) -> Iterator[Item]:
    for text in lines:
        if text is None:
            yield None
        elif (text := _WEIGHT.sub("", text).strip()) and not text.startswith("%"):
            yield _arff_row(lines.number, text, zeros)


def _arff_row(line: int, text: str, zeros: list[str]) -> Row | BadRow:
    if not text.startswith("{"):
        cells = [_bare(value) for value in _values(text.removesuffix(","))]
        if len(cells) != len(zeros):
            return BadRow(line, f"it has {len(cells)} values, but {len(zeros)} are declared")
        return Row(line, cells)
    cells = zeros.copy()
    for pair in filter(str.strip, _values(text[1:].removesuffix("}"))):
        index, _, value = pair.strip().partition(" ")
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(cells):
            return BadRow(line, f"{brief(pair)} does not begin with an attribute's number")
        cells[int(index)] = _bare(value)
    return Row(line, cells)


def _values(text: str) -> list[str]:
    """
    >>> _values("1,'a, b',?")
    ['1', "'a, b'", '?']
    """
    values, at = [], 0
    while at <= len(text) and (value := _VALUE.match(text, at)):
        values.append(value[0])
        at = value.end() + 1
    return values


def _bare(value: str) -> str:
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value


def _libsvm_items(lines: Lines, columns: Columns) -> Iterator[Item]:
    for text in lines:
        if text is None:
            yield None
            continue
        words = text.partition("#")[0].split()
        if not words:
            continue
        # Some collections put an amount after the class, as in 1;50.0.
        label, _, amount = ("" if ":" in words[0] else words.pop(0)).partition(";")
        record = {LIBSVM_TARGET: label} | ({"amount": amount} if amount else {})
        for word in words:
            index, _, record[index] = word.partition(":")
            if not record[index] or not (index.isdecimal() or index == "qid"):
                yield BadRow(lines.number, f"{brief(word)} is not of the form index:value")
                break
        else:
            yield columns.row(lines.number, record)
