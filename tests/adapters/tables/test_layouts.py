"""One table, saved in the ways that people save tables, always gives the same samples."""

import bz2
import csv
import gzip
import io
import lzma
import re
import zipfile

import pyarrow
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from streamcl_adapters.tables.formats import lines

from streamcl.errors import BadInput

HEAD = ["time", "rpm", "température", "gear", "y"]
ROWS = [
    [f"2024-03-01T10:00:{n:02}", f"{1200.5 + 37 * (n % 7)}", f"{n % 5 - 2.25}", gear, y]
    for n, (gear, y) in enumerate([("low", "usé"), ("high", "sain"), ("low", "sain")] * 10)
]
PAIRS = [({"rpm": float(r[1]), "température": float(r[2]), "gear": r[3]}, r[4]) for r in ROWS]


def text(separator=",", head=HEAD, rows=ROWS, cell=str):
    return "".join(separator.join(map(cell, row)) + "\n" for row in [head, *rows] if row)


def number(rewrite):
    return lambda cell: rewrite(cell) if re.fullmatch(r"-?\d+\.\d+", cell) else cell


def zipped(content):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("logs/table.csv", content)
    return archive.getvalue()


def under_header(line):
    return text().replace("y\n", f"y\n{line}\n", 1)


COMMAS = number(lambda cell: cell.replace(".", ","))
SPACED = [[row[0].replace("T", " "), *row[1:]] for row in ROWS]
FORMS = {
    "clean": text(),
    "semicolons": text(";"),
    "tabs": text("\t"),
    "bars": text("|"),
    "spaces": text(" "),
    "aligned": text("", cell=lambda cell: f"{cell:>22}"),
    "spaces, and one in the time": text(" ", rows=SPACED),
    "a space in the time": text(rows=SPACED),
    "spaces after commas": text(", "),
    "spaces around quotes": text(" , ", cell=lambda cell: f'"{cell}"'),
    "all quoted": text(cell=lambda cell: f'"{cell}"'),
    "decimal commas": text(";", cell=COMMAS),
    "decimal commas and tabs": text("\t", cell=COMMAS),
    "decimal commas and spaces": text(" ", cell=COMMAS),
    "quoted decimal commas": text(cell=lambda cell: f'"{COMMAS(cell)}"'),
    "thousands commas": text(";", cell=number(lambda cell: f"{float(cell):,}")),
    "thousands points": text(
        ";", cell=number(lambda cell: f"{float(cell):_}".replace(".", ",").replace("_", "."))
    ),
    "thousands spaces": text(cell=number(lambda cell: f"{float(cell):_}".replace("_", "\u202f"))),
    "exponents": text(cell=number(lambda cell: f"{float(cell):E}")),
    "typographic minus": text(cell=number(lambda cell: cell.replace("-", "\N{MINUS SIGN}"))),
    "brackets for minus": text(cell=number(lambda cell: re.sub("-(.*)", r"(\1)", cell))),
    "units in cells": text(cell=number(lambda cell: f"{cell} °C")),
    "CRLF": text().replace("\n", "\r\n"),
    "CR": text().replace("\n", "\r"),
    "CR CR LF": text().replace("\n", "\r\r\n"),
    "no last line end": text()[:-1],
    "padded with NULs": text() + "\0" * 100,
    "decomposed accents": text().replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    **{name: text().encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")},
    **{name: text().encode(name) for name in ("utf-32", "cp1252")},
    "Excel's Unicode text": text("\t").replace("\n", "\r\n").encode("utf-16"),
    "sep line": "sep=;\n" + text(";"),
    "title": "Pump test, day 2\n\n" + text(),
    "title from a spreadsheet": "Pump test,,,,\nRate,100,,,\n,,,,\n" + text(),
    "long preamble": "".join(f"Setting {n}: {n}.5\n" for n in range(60)) + text("\t"),
    "comments": "# it's \"raw, really\n# rate: 100\n" + under_header("# paused, 1, 2"),
    "numpy's commented header": "# made today\n# " + text(" "),
    "commented header": "#" + text(),
    "code fence": f"```csv\n{text()}```\n",
    "Markdown": "".join(
        f"| {line} |\n"
        for line in under_header("---,---,---,---,---").replace(",", " | ").splitlines()
    ),
    "group names": "When,Motor,,,Truth\n" + text(),
    "units": under_header("s,1/min,°C,,"),
    "Campbell's four rows": '"TOA5","site","CR1000","1234","OS"\n'
    + under_header("TS,rpm,C,,\n,Avg,Avg,Smp,Smp"),
    "empty rows": "\n\n" + under_header("\n  \n,,,,") + ",,,,\n\n",
    "empty columns": text(head=["", *HEAD, "", ""], rows=[["", *row, "", ""] for row in ROWS]),
    "a separator after each sample": text(rows=[[*row, ""] for row in ROWS]),
    "a separator after the header": text(head=[*HEAD, ""]),
    "pandas' index": text(head=["", *HEAD], rows=[[n, *row] for n, row in enumerate(ROWS)]),
    "R's row names": text(" ", rows=[[f'"{n + 1}"', *row] for n, row in enumerate(ROWS)]),
    "numbered by #": text(head=["#", *HEAD], rows=[[n, *row] for n, row in enumerate(ROWS)]),
    "capitals and spaces": text(head=[f" {name.upper()} " for name in HEAD]),
    "two files joined": text(rows=ROWS[:9]).encode("utf-8-sig")
    + text(rows=ROWS[9:]).encode("utf-8-sig"),
    "a slip of the pen": text().replace("sain", "Sain.", 1),
    "gzip": gzip.compress(text().encode("utf-16")),
    "bzip2": bz2.compress(text().encode()),
    "bzip2 at its fastest": bz2.compress(text().encode(), 1),
    "zstd": pyarrow.compress(text().encode(), "zstd", asbytes=True),
    "Arduino's serial monitor": re.sub("(?m)^[^,]*,", "10:00:00.5 -> ", text()),
    "rows that end in semicolons": text().replace("\n", ";\n"),
    "Grafana's negative numbers": text(cell=number(lambda cell: cell.replace("-", "'-"))),
    "a no-break space": text().replace("sain", "sain\xa0", 1),
    "xz": lzma.compress(text().encode()),
    "zip": zipped(text()),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_samples(read, form):
    found = read(FORMS[form])
    assert (found.pairs, found.bad, len(found.samples)) == (PAIRS, [], len(ROWS))


@pytest.mark.parametrize("form", FORMS)
def test_the_header_is_found_with_no_target_to_look_for(read, form):
    found = read(FORMS[form], targets=(), table={"labelled": False})
    assert [name.lower() for name in found.table.features] == HEAD[1:]
    assert len(found.samples) == len(ROWS)


@pytest.mark.parametrize("target", ["4", "last", "-1"])
@pytest.mark.parametrize("above", ["", "# raw\n", "Pump test\n"])
def test_columns_with_no_header_go_by_number(read, target, above):
    found = read(above + text(head=None), targets=[target])
    assert found.pairs == [(dict(zip("123", x.values(), strict=True)), y) for x, y in PAIRS]
    assert "no header" in found.said


@pytest.mark.parametrize("head", ["0,1,2,3,4", "400,410,420,430,y", "0,1,2,3,y"])
def test_a_header_of_numbers_is_no_sample(read, head):
    found = read(f"{head}\n" + "0.5,1.5,2.5,3.5,1\n" * 5, targets=[head.split(",")[-1]])
    assert len(found.samples) == 5


def test_the_user_has_the_last_word(read):
    assert len(read("10,20\n1,2\n3,4\n", targets=["20"], hints={"header": True}).samples) == 2
    assert len(read("a,b\na,c\n", targets=["1"], hints={"header": False}).samples) == 2
    assert read("x:y\n1:a\n", hints={"separator": ":"}).pairs == [({"x": 1}, "a")]
    assert read("x,y\n1,да\n".encode("cp1251"), hints={"encoding": "cp1251"}).pairs[0][1] == "да"


def test_a_total_is_not_learned(read):
    found = read("day,x,y\n" + "2024-01-01,1,2.5\n" * 3 + "Total,3,7.5\n")
    assert (len(found.samples), found.bad[0].line) == (3, 5)
    assert len(read("mode,x,y\nmax,1,2.5\nmin,1,2\nmax,2,2\nmin,3,1\n").samples) == 4


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_rows_carry_the_line_on_which_they_begin(read, ending):
    content = ending.join(["title", "x,y", "", '1,"two', 'lines"', ",", "2,b", "3,b"])
    assert [sample.line for sample in read(content).samples] == [4, 7, 8]


@pytest.mark.parametrize(
    ("bad", "cause"), [('"open,1', "quote"), ("1,2,3", "it has 3"), ("1", "it has 1")]
)
def test_a_bad_line_spoils_only_itself(read, bad, cause):
    found = read(f"x,y\n{bad}\n" + "2,b\n" * 400)
    assert [(row.line, cause in row.cause) for row in found.bad] == [(2, True)]
    assert [sample.line for sample in found.samples] == list(range(3, 403))


@settings(max_examples=60)
@given(
    labels=st.lists(st.text('ab ,;"\né', max_size=6).map("c{}d".format), min_size=1, max_size=6),
    separator=st.sampled_from(",;\t"),
    chunk_bytes=st.integers(1, 40),
)
@example(labels=["c\nd", "cd"], separator=";", chunk_bytes=1)
@example(labels=["c;d", "c d", "c d"], separator="\t", chunk_bytes=1)
@example(labels=["c; d", "cd", "cd"], separator="\t", chunk_bytes=1)
def test_reads_back_whatever_the_csv_module_writes(read, labels, separator, chunk_bytes):
    csv.writer(content := io.StringIO(), delimiter=separator).writerows(
        [("x", "y"), *((0.5, label) for label in labels)]
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("streamcl_adapters.tables.formats.opening.CHUNK_BYTES", chunk_bytes)
        assert read(content.getvalue()).pairs == [({"x": 0.5}, label) for label in labels]


@settings(max_examples=150)
@given(
    st.sampled_from(["", "x,y\n", '{"y": 1', "@relation r\n@attribute y {a}\n", "1 1:2\n"]),
    st.lists(st.sampled_from([*'xy01.,;:"#{}[] \t\n\n-', "@data\n", "1,5", "\xe9"])).map("".join),
)
def test_any_text_is_read_or_refused(read, start, rest):
    try:
        found = read(start + rest)
    except BadInput:
        return
    assert len(found.bad) <= len(found.samples)


def test_a_compressed_log_that_was_cut_short_gives_what_it_has(read):
    whole = "x,y\n" + "".join(f"{n * 7919 % 10007},a\n" for n in range(5000))
    found = read(gzip.compress(whole.encode())[:-3000])
    assert 2000 < len(found.samples) < 5000
    assert [s.x["x"] for s in found.samples] == [
        n * 7919 % 10007 for n in range(len(found.samples))
    ]
    assert "cut short" in found.bad[0].cause


def test_an_endless_line_is_refused(read, monkeypatch):
    monkeypatch.setattr(lines, "LINE_CHARACTERS_MAX", 1 << 20)
    with pytest.raises(BadInput, match="line of over 1 MiB"):
        read("1," * (1 << 20))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xd0\xcf\x11\xe0rest", "save it as .xlsx"),
        (bytes(range(256)) * 4, "neither text nor"),
        (b"\x1f\x8bnot really", "damaged"),
        (b"PK\x03\x04 cut", "damaged"),
        (b"PAR1 cut", "damaged.*Parquet"),
        (b"\x93NUMPY cut", "cannot read"),
        (b"#ROSBAG V2.0\ncut", "as a bag"),
    ],
)
def test_what_cannot_be_read_is_named(read, content, cause):
    with pytest.raises(BadInput, match=cause):
        read(content)


@pytest.mark.parametrize(
    ("separator", "label"),
    [*((each, "stage {} of 3 done") for each in ",;\t|"), (",", "a|b|c|d{}"), (",", "a;b;c;d{}")],
)
def test_the_words_of_a_label_do_not_decide_the_separator(read, separator, label):
    rows = [(row + 0.5, label.format(row % 3)) for row in range(60)]
    found = read("".join(f"{x}{separator}{y}\n" for x, y in [("x", "y"), *rows]))
    assert [(sample.x["x"], sample.y) for sample in found.samples] == rows


def test_rows_of_several_widths_keep_their_order(read):
    endings = ["", ",", ",,", ", "]
    found = read("x,y\n" + "".join(f"{n}.5,a{endings[n % 4]}\n" for n in range(700)), keep=["x"])
    assert [(s.line, s.x["x"]) for s in found.samples] == [(n + 2, n + 0.5) for n in range(700)]


def test_a_quoted_cell_may_run_past_the_end_of_a_block(read):
    found = read("x,y\n" + "0.5,a\n" * 298 + '1.5,"b,\n\nc"\n2.5,5" pipe\n')
    assert [(s.line, s.y) for s in found.samples[-2:]] == [(300, "b,\n\nc"), (303, '5" pipe')]


def test_one_line_of_too_many_cells_spoils_only_itself(read):
    found = read("x,y\n" + "0.5,a\n" * 3 + "1," * 20_000 + "\n0.5,a\n")
    assert (len(found.samples), found.bad) == (4, [(5, "it has over 16,500 columns")])


def test_a_separator_need_not_be_ascii(read):
    assert read(text("¦"), separator="¦").pairs == PAIRS
