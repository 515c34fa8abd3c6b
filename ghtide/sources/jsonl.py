"""JSON Lines as the archive writes them, with the damage that it is known for."""

import json
import re
from collections.abc import Iterable, Iterator

from ghtide.events.payloads import MAX_CONTAINERS, TOO_MANY_CONTAINERS, check_structure
from ghtide.events.record import RECORDS, UNDECODABLE
from ghtide.sources.prefilter import narrow, types_ruled_out
from ghtide.sources.records import Broken, Records, reason_of
from ghtide.sources.streams import BLOCK, MAX_RECORD, Overlong, line_blocks

TOO_LONG = f"it is longer than {MAX_RECORD >> 20} MiB"

_FILLER = "\0\ufeff \t\r\n,[]"
OBJECT_START = re.compile(r'\{\s*"')
_MOST_FAILURES = 100  # a broken record fails once for each object that was left open
raw_decode = json.JSONDecoder().raw_decode


def read_lines(pieces: Iterable[bytes], needles: list[bytes]) -> Iterator[Records]:
    for block in line_blocks(pieces):
        if isinstance(block, Overlong):
            yield Records(broken=[Broken(TOO_LONG, block.decode(errors="replace"))])
            continue
        if len(block) > 4 * BLOCK:  # so its first line is long, and could be costly to parse
            line, _, rest = block.partition(b"\n")
            try:
                check_structure(line)
            except UNDECODABLE as error:
                yield Records(
                    broken=[Broken(reason_of(error), line[:1024].decode(errors="replace"))]
                )
                block = rest
        kept, passed_over = narrow(block, needles)
        records = Records([], [], passed_over, types_ruled_out(block, kept) if passed_over else {})
        try:
            records.whole = RECORDS.decode_lines(kept)
        except UNDECODABLE:
            for line in filter(None, kept.split(b"\n")):
                try:
                    records.whole.append(RECORDS.decode(line))
                except UNDECODABLE:
                    salvage(line.decode(errors="replace"), records)
        yield records


def salvage(text: str, records: Records) -> None:
    """Adds every whole event in damaged text, and what lies between them as broken pieces."""
    if is_unwieldy(text):
        records.broken.append(Broken(TOO_MANY_CONTAINERS, text[:1024]))
        return
    used = position = failures = 0
    while failures < _MOST_FAILURES and (opening := OBJECT_START.search(text, position)):
        start = opening.start()
        try:
            value, position = raw_decode(text, start)
        except (ValueError, RecursionError):
            position, failures = start + 1, failures + 1
            continue
        skipped = text[used:start].strip(_FILLER)
        # Inside a broken record, users and repositories also have a `type` and a `created_at`.
        if not skipped or str(value.get("type")).endswith("Event"):
            _add_broken(skipped, records)
            records.add(text[start:position].encode())
            used, failures = position, 0
    _add_broken(text[used:].strip(_FILLER), records)


def is_unwieldy(text: str) -> bool:
    return text.count("{") + text.count("[") > MAX_CONTAINERS


def _add_broken(text: str, records: Records) -> None:
    if text:
        records.broken.append(Broken("it is not a whole JSON object", text))
