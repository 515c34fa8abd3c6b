import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghtide.io.errors import DamagedError
from ghtide.io.json import is_json_lines, read_document

TEXT = st.text('a{}[]",\\\né', max_size=6)
OBJECTS = st.lists(st.fixed_dictionaries({"id": TEXT, "in": st.lists(st.dictionaries(TEXT, TEXT, max_size=2), max_size=2)}), max_size=6)  # fmt: skip


def items(data, size=7, **options):
    pieces = [data[at : at + size] for at in range(0, len(data), size)]
    return list(read_document(pieces, **options))


@settings(max_examples=150)
@given(OBJECTS, st.sampled_from([None, 0, 2]), st.integers(1, 60), st.booleans())
def test_any_document_is_read_as_written_wherever_its_pieces_end(objects, indent, size, can_tell):
    text = json.dumps(objects, indent=indent, ensure_ascii=False)
    found = items(
        text.encode(), size, is_record=(lambda value: "id" in value) if can_tell else None
    )
    assert [item.value for item in found] == [json.loads(item.text) for item in found] == objects
    lines = text.split("\n")
    assert all(item.text in "\n".join(lines[item.line - 1 :]) for item in found)
    assert all(lines[item.line - 1].strip() == "{" for item in found if indent is not None)


def test_an_object_inside_a_broken_one_is_not_taken_for_a_record():
    data = b'[\n {"id": oops, "in": [\n  {"id": 2}\n ]},\n {"id": 12345678901234567890.0}\n]'
    found = [(item.line, item.value) for item in items(data)]
    assert found == [(2, None), (5, {"id": "12345678901234567890.0"})]


def test_a_record_that_never_ends_is_given_up():
    with pytest.raises(DamagedError, match="longer than 1 MiB"):
        items(b'[{"a": "' + b"x" * (2 << 20), 1 << 16, max_size=1 << 20)


@pytest.mark.parametrize(
    ("head", "expected"),
    [
        (b'{"a": 1}\r\n{"a": 2}', True),
        (b'{"a": "broken\n{"a": 2}', True),
        (b'a title\n{"a": 1}\n', True),
        (b'\n [{"a": 1}]', False),
        (b'{\r\n "a": 1\r\n}', False),
        (b'{"a": 1}{"a": 2}', False),
        (b'{"items": [\n{"a": 1}\n]}', False),
        (b'{"items": [{"a": 1},\n {"a": 2}]}', False),
        (b'{ "a": 1,\n  "b": 2 }', False),
    ],
)
def test_lines_are_told_from_documents(head, expected):
    assert is_json_lines(head) == expected


def test_a_whole_record_is_not_split_at_one_that_it_holds():
    record = {"id": "outer", "in": [{"id": "inner"}], "text": "é" * 50, "flag": True}
    for size in range(1, 80):
        found = items(json.dumps([record]).encode(), size, is_record=lambda value: "id" in value)
        assert [item.value for item in found] == [record]
