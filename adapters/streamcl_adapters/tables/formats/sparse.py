"""The formats of machine-learning collections: Weka's ARFF, and LIBSVM."""

import re
from collections.abc import Sequence

from streamcl.errors import BadInput, brief
from streamcl_adapters.tables.formats.lines import Lines
from streamcl_adapters.tables.formats.rows import COLUMNS_MAX, BadRow, Columns, Row, Rows, in_blocks

ARFF_STARTS = re.compile(r"\s*@(relation|attribute)\b", re.IGNORECASE)
LIBSVM_TARGET = "label"

_LIBSVM_LINE = re.compile(r"\s*[^\s:]+(\s+qid:\S+)?(\s+\d+:[^\s:]+)+\s*(#.*)?$")
_QUOTED = r"""'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_ATTRIBUTE = re.compile(rf"\s*@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\S.*)", re.IGNORECASE)
_values = re.compile(rf"((?:{_QUOTED}|[^,\t])*)[,\t]").findall  # Each ends with a comma or a tab.
_words = re.compile(rf"{_QUOTED}|\S+").findall
_WEIGHT = re.compile(r",\s*\{[\d.]+\}\s*$")


def read_arff(lines: Lines) -> Rows:
    names: list[str] = []
    zeros, nominal = [], set()
    for text in filter(None, lines):
        if text.strip().lower().startswith("@data"):
            break
        if attribute := _ATTRIBUTE.match(text):
            name, form = _bare(attribute[1]), attribute[2].strip()
            if form.lower().startswith("relational") or len(names) == COLUMNS_MAX:
                fault = "is relational" if len(names) < COLUMNS_MAX else "is one too many"
                raise BadInput(f"attribute {brief(name)} of {lines.name} {fault}; remove it")
            names.append(name)
            # A sparse row leaves out zeros, and the first of a list of values counts as zero.
            zeros.append(_bare(_values(form[1:].rstrip("}") + ",")[0]) if form[0] == "{" else "0")
            if form[0] == "{":
                nominal.add(name)
        elif not ARFF_STARTS.match(text):
            raise BadInput(f"line {lines.number} of {lines.name} is neither @attribute nor @data")
    if not names:
        raise BadInput(f"{lines.name} declares no @attribute")
    blocks = in_blocks(_arff_row(lines.number, text, zeros) if text else None for text in lines)
    return Rows(name=lines.name, names=names, blocks=blocks, target=names[-1], categories=nominal)


def read_libsvm(lines: Lines, head: Sequence[str]) -> Rows | None:
    """None unless most lines are a label and index:value pairs. A row of zeros has no pairs."""
    texts = [text for text in head if len(text.split()) > 1]
    fitting = sum(bool(_LIBSVM_LINE.match(text)) for text in texts)
    if fitting <= len(texts) / 2 or "," in texts[0].partition(":")[2].partition("#")[0]:
        return None
    columns = Columns()
    blocks = in_blocks(_libsvm_row(lines.number, text, columns) if text else None for text in lines)
    rows = Rows(name=lines.name, names=columns.names, blocks=blocks, spare={"amount", "qid"})
    rows.absent, rows.target = "0", LIBSVM_TARGET
    return rows


def _arff_row(line: int, text: str, zeros: list[str]) -> Row | BadRow:
    text = _WEIGHT.sub("", text).strip()
    if not text.startswith("{"):
        values = _values(text.removesuffix(",") + ",")
        cells = list(map(_bare, _words(text) if len(values) == 1 < len(zeros) else values))
        if len(cells) != len(zeros):
            return BadRow(line, f"it has {len(cells)} values, but {len(zeros)} are declared")
        return Row(line, cells)
    cells = zeros.copy()
    for pair in filter(str.strip, _values(text[1:].removesuffix("}") + ",")):
        index, _, value = pair.strip().partition(" ")
        if not re.fullmatch("[0-9]{1,9}", index) or int(index) >= len(cells):
            return BadRow(line, f"{brief(pair)} does not begin with an attribute's number")
        cells[int(index)] = _bare(value)
    return Row(line, cells)


def _bare(value: str) -> str:
    value = value.strip()
    is_quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "'\""
    return re.sub(r"\\(.)", r"\1", value[1:-1]) if is_quoted else value


def _libsvm_row(line: int, text: str, columns: Columns) -> Row | BadRow:
    words = text.partition("#")[0].split()
    # Some collections put an amount after the class, as in 1;50.0.
    label, _, amount = ("" if ":" in words[0] else words.pop(0)).partition(";")
    record = {LIBSVM_TARGET: label} | ({"amount": amount} if amount else {})
    for word in words:
        index, _, record[index] = word.partition(":")
        if not record[index] or not (index.isdecimal() or index == "qid"):
            return BadRow(line, f"{brief(word)} is not of the form index:value")
    return columns.row(line, record)
