"""The formats of machine-learning collections: Weka's ARFF, and LIBSVM."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.lines import Lines
from streamcl_adapters.tables.formats.rows import Block, Fields, Rows
from streamcl_adapters.tables.header import distinct

ARFF_STARTS = re.compile(r"\s*@(relation|attribute)\b", re.IGNORECASE)

_LIBSVM_LINE = re.compile(  # With no separators in it, since a date and a time look much the same.
    r"\s*([^\s:,;|]+|\d+(,\d+)+)(;\d+\.?\d*)?(\s+qid:\S+)?(\s+\d+:[^\s:,;|]+)+\s*(#.*)?$"
)
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_values = re.compile(rf"((?:{_QUOTED}|[^,\t])*)[,\t]").findall  # Each ends with a comma or a tab.
_words = re.compile(rf"{_QUOTED}|\S+").findall
_WEIGHT = re.compile(r",\s*\{[\d.]+\}\s*$")


def read_arff(lines: Lines, rows: Rows) -> Iterator[Block | None]:
    zeros: dict[str, str] = {}  # A sparse row leaves them out. The first of a list counts as zero.
    for text in filter(None, lines):
        if text.strip().lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(text):
            name, form = _bare(attribute[1]), attribute[2].strip()
            name = distinct([*zeros, name])[-1] if name in zeros else name
            if form.lower().startswith("relational"):
                raise BadInput(f"attribute {brief(name)} of {rows.name} is relational; remove it")
            rows.check_width(len(zeros) + 1)
            zeros[name] = _bare(_values(form[1:].rstrip("}") + ",")[0]) if form[0] == "{" else "0"
            if form[0] == "{":
                rows.categories.add(name)
        elif not ARFF_STARTS.match(text):
            raise BadInput(f"line {lines.number} of {rows.name} is neither @attribute nor @data")
    if not zeros:
        raise BadInput(f"{rows.name} declares no @attribute")
    rows.names, rows.target = [*zeros], [*zeros][-1]
    return rows.in_blocks(lines.records(partial(_arff_fields, rows.names, zeros)))


def read_libsvm(lines: Lines, rows: Rows, head: Sequence[str]) -> Iterator[Block | None] | None:
    """Read LIBSVM, or give None unless most lines with pairs are a label and index:value pairs."""
    texts = [text for text in head[:20] if len(text.split()) > 1]
    if sum(bool(_LIBSVM_LINE.match(text)) for text in texts) <= len(texts) / 2:
        return None
    rows.absent, rows.target, rows.spare = "0", "label", {"amount", "qid"}
    return rows.in_blocks(lines.records(_libsvm_fields))


def _arff_fields(names: Sequence[str], zeros: dict[str, str], text: str) -> Fields:
    text = _WEIGHT.sub("", text).strip()
    if not text.startswith("{"):
        values = _values(text.removesuffix(",") + ",")
        cells = _words(text) if len(values) == 1 < len(names) else values
        if len(cells) != len(names):
            return f"it has {len(cells)} values, but {len(names)} are declared"
        return dict(zip(names, map(_bare, cells), strict=True))
    record = zeros.copy()
    for pair in filter(str.strip, _values(text[1:].removesuffix("}") + ",")):
        index, _, value = pair.strip().partition(" ")
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(names):
            return f"{brief(pair)} does not begin with an attribute's number"
        record[names[int(index)]] = _bare(value)
    return record


def _bare(value: str) -> str:
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value


def _libsvm_fields(text: str) -> Fields:
    words = text.partition("#")[0].split()
    # Some collections put an amount after the class, as in 1;50.0.
    label, _, amount = ("" if ":" in words[0] else words.pop(0)).partition(";")
    record = {"label": label} | ({"amount": amount} if amount else {})
    for word in words:
        index, _, record[index] = word.partition(":")
        if not record[index] or not (index.isdecimal() or index == "qid"):
            return f"{brief(word)} is not of the form index:value"
    return record
