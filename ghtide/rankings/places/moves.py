"""Tells where someone is now from where they were, as in `ex-Moscow, now Berlin`."""

import re
from collections.abc import Callable, Iterator

from ghtide.rankings.places.place import Place

_NOW = (
    r"(?:\b(?:now|currently|presently|(?:living|lives?|based|residing) in|(?:moved|relocated) to"
    r"|jetzt|ahora|agora|maintenant|сейчас|теперь)[:\s]+(?=\w)|现居|現居"
    r"|(?<!<)(?<![<=-][=-])[=-]+>|[\u2192\u21d2\u27f6\u2794-\u27be])"
)
_ELSEWHERE = (
    r"ex|former|formerly|prev|previously|earlier|soon|(?:moving|relocating) to"
    r"|ehemals|früher|antes|anciennement|ранее|раньше"
)
_ORIGIN = r"from|originally|orig|(?:born|raised|made|grew up) in|native of|by way of|via"
_CLAUSE = rf"(?:(?!{_NOW}|\bto\b)[^,;/|()\[\]])*"

_ANY_MARKER = re.compile(rf"{_NOW}|\b(?:{_ELSEWHERE}|{_ORIGIN})\b", re.IGNORECASE)
_BEFORE_NOW = re.compile(rf".*{_NOW}", re.IGNORECASE | re.DOTALL)
_ELSEWHERE_CLAUSE = re.compile(
    rf"[^,;/|()]*\((?:{_ELSEWHERE})\)|\b(?:{_ELSEWHERE})\b{_CLAUSE}", re.IGNORECASE
)
_ORIGIN_CLAUSE = re.compile(rf"\b(?:{_ORIGIN})\b{_CLAUSE}", re.IGNORECASE)
_NEXT_PART = re.compile(rf",({_CLAUSE})", re.IGNORECASE)

Reader = Callable[[str], Place | None]


def present_texts(location: str, read: Reader) -> Iterator[str]:
    """Yields the parts of a location that may say where someone is now, the likeliest first.

    Where they come from is the last resort. A place that they have left is in none of the parts.
    """
    if not _ANY_MARKER.search(location):
        yield location
        return
    with_origin = _without(_ELSEWHERE_CLAUSE, location, read)
    present = _without(_ORIGIN_CLAUSE, with_origin, read)
    yield _BEFORE_NOW.sub("", present, count=1)
    yield present
    yield with_origin


def _without(clauses: re.Pattern[str], text: str, read: Reader) -> str:
    """Cuts out each clause, with the region and country that follow its place after commas."""
    while clause := clauses.search(text):
        end = clause.end()
        while part := _NEXT_PART.match(text, end):
            if not _is_area_of(part[1].strip(), text[clause.start() : end], read):
                break
            end = part.end()
        text = f"{text[: clause.start()]};{text[end:]}"
    return text


def _is_area_of(part: str, clause: str, read: Reader) -> bool:
    area = read(part)
    if not area or area.city or not read(clause):
        return False
    together = read(f"{clause}, {part}")
    is_code = len(part) == 2
    return is_code or bool(together and together.city)
