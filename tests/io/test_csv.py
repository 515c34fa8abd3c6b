import csv
import io
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghtide.config.watchlist import read_watchlist
from ghtide.errors import UsageError
from ghtide.io.csv import Reader, find_header
from ghtide.io.tables import read_table

ROWS = st.lists(st.tuples(*[st.text('ab",;\n é', max_size=5).map("x{}".format)] * 2), max_size=30)


def written(rows, newline="\n", delimiter=","):
    """The file, and each row with the line that it begins on."""
    text, expected = io.StringIO(), []
    writer = csv.writer(text, lineterminator="\n", delimiter=delimiter)
    writer.writerows([["A title"], ["a", "b"]])
    for row in rows:
        expected.append((text.getvalue().count("\n") + 1, list(row)))
        writer.writerow(row)
    return text.getvalue().replace("\n", newline).encode(), expected


@settings(max_examples=200)
@given(ROWS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(",;\t|"), st.integers(1, 40))
def test_any_csv_is_read_as_written_wherever_its_pieces_end(rows, newline, delimiter, size):
    data, expected = written(rows, newline, delimiter)
    header = find_header(data, lambda names: names == {"a", "b"})
    pieces = [data[at : at + size] for at in range(header.end, len(data), size)]
    reader = Reader.below(header, data[: header.end], pieces)
    assert list(reader.rows()) == [(line, cells, None) for line, cells in expected]


@settings(max_examples=60)
@given(ROWS, st.sampled_from(["\n", "\r\n", "\r"]))
def test_arrow_gives_the_same_rows_and_lines(rows, newline):
    data, expected = written(rows, newline)
    Path("file.csv").write_bytes(data)
    found = [
        (line, list(row.values()))
        for block in read_table(Path("file.csv"), ["a", "b"], lambda names: "a" in names, "a")
        for line, row in zip(block.lines, block.rows.to_pylist(), strict=True)
    ]
    assert found == expected


def test_lines_are_counted_across_clean_and_unclean_blocks():
    row = b"x" * 1000 + b",1\n"
    Path("file.csv").write_bytes(b"a,b\n" + row * 9000 + b"short\n" + row * 9000 + b"last,2\n")
    blocks = list(read_table(Path("file.csv"), ["b"], lambda names: "b" in names, "b"))
    assert [line for block in blocks for line, _ in block.bad] == [9002]
    assert [line for block in blocks for line in block.lines] == [
        *range(2, 9002),
        *range(9003, 18004),
    ]


@pytest.mark.parametrize("below", [b"", b'4,5" disk\n', b'4,disk 5",x\n', b'4,"two\nlines"\n'])
def test_a_stray_quote_costs_only_its_own_row(below):
    rows = list(Reader([b'1,"oops\n2,b\n3,""\n' + below], ",", ["id", "text"]).rows())
    assert [(row.line, bool(row.error)) for row in rows[:3]] == [(1, True), (2, False), (3, False)]
    assert [row.cells for row in rows[3:]] == list(csv.reader(io.StringIO(below.decode())))


def test_a_cell_may_have_any_number_of_lines_and_a_space_after_its_quote():
    rows = Reader([b'"' + b"x\n" * 1000 + b'",1\n"a,b" ,2\n'], ",", ["text", "id"]).rows()
    assert list(rows) == [(1, ["x\n" * 1000, "1"], None), (1002, ["a,b ", "2"], None)]


def test_a_hash_inside_quotes_starts_no_comment_in_a_watch_list():
    Path("list.csv").write_text(
        'repo,note\na/b,"see #5"  # 5" disk\n# "x\nc/d,"two\n# lines"\ne/f,\n'
    )
    assert read_watchlist(Path("list.csv")) == ["a/b", "c/d", "e/f"]


def test_a_line_that_is_too_long_is_not_imported_cut_short():
    Path("file.csv").write_bytes(b"a,b\n1," + b"x" * (33 << 20) + b"\n")
    with pytest.raises(UsageError, match="longer than 32 MiB"):
        list(read_table(Path("file.csv"), ["b"], lambda names: "b" in names, "b"))
