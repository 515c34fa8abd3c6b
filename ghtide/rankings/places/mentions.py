"""Splits a location's text: which part is the present one, and which place names it has."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

import msgspec

from ghtide.rankings.places import gazetteer
from ghtide.rankings.places.gazetteer import Entry, deletions, with_initials_joined, words
from ghtide.rankings.places.place import Candidate, Place, countries

_NOT_PLACES = re.compile(r"(?:https?://|www\.)\S+|\S+@\S+\.\w+|(?<!\S)[~$]?/(?:\w+/)*\w+|\\\w+")
"""Links and paths such as `/dev/null` hold words that would pass for names and codes."""
_POSTCODES = re.compile(r"\b[A-Z]{1,2}\d[A-Z\d]?\b(?: \d[A-Z]{2}\b)?|\b\d{4} ?[A-Z]{2}\b")
"""British and Dutch ones, whose letters would pass for codes: `London SE1` is not in Sweden."""
_ITEMS = re.compile(r"[/|;+\u2190-\u21ff\u2708\u2794-\u27bf]|[-=]+>")
_PARTS = re.compile(r"[,\u00b7\u2022\u3001\uff0c]| [-\u2013\u2014] ")
_CAPITALS = re.compile(r"(?<![^\W\d])[A-Z]{2,3}(?![^\W\d])")
_FLAG = re.compile("[\U0001f1e6-\U0001f1ff]{2}|\U0001f3f4[\U000e0061-\U000e007a]{2}")
_AND = frozenset({"and", "or", "und"})

look_up = lru_cache(maxsize=1 << 17)(gazetteer.look_up)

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

_Resolver = Callable[[str], Place | None]


class Name(msgspec.Struct, gc=False):
    """A known name in one part of a location. A part is what lies between two commas."""

    text: str
    candidates: list[Candidate]
    is_common: bool = False
    """Whether it is an everyday word as well."""
    in_capitals: bool = False
    is_alone: bool = True
    """Whether the rest of its part is only words like `greater` and `area`."""
    is_among_names: bool = True
    """Whether the rest of its part is only such words and other names, as in `Paris OH USA`."""
    is_last: bool = True
    opens_item: bool = False
    """Whether `and` or the like comes before it."""

    @property
    def likeliest(self) -> Candidate:
        """The candidate with the greatest weight."""
        return max(self.candidates, key=lambda one: one.weight)


Mention = tuple[int, Name]
"""A name, and the number of the list item that it is in."""


def mentions(location: str) -> list[Mention]:
    """The known names and the flags in a location, in order."""
    found, item = [], 0
    for text in _ITEMS.split(_POSTCODES.sub(" ", _NOT_PLACES.sub(" ", location))):
        for part in _PARTS.split(text):
            for name in _names(part.strip()):
                item += name.opens_item
                found.append((item, name))
        item += 1
    for flag in () if location.isascii() else _FLAG.findall(location):
        # Both alphabets, that of countries' flags and that of England's, start at these points.
        first = 0x1F1E6 if len(flag) == 2 else 0xE0061
        code = "".join(chr(ord(letter) - first + ord("A")) for letter in flag[-2:])
        if code in countries():
            found.append((item - 1, Name(code, [Candidate("country", code, 6)])))
    return found


def misspelt(location: str, shortest: int) -> Iterator[Candidate]:
    """Well-known places that are one typo away from the location's first one or two words."""
    part = words(_PARTS.split(location)[0])
    for start in (part[:1], part[:2]) if len(part) <= 3 else ():
        entry, squeezed = look_up(" ".join(start)), "".join(start)
        if shortest <= len(squeezed) <= 20 and not entry.candidates and _is_rare(entry, start[-1]):
            for form in sorted(deletions(squeezed)):
                yield from gazetteer.look_up(f"~{form}").candidates


def _is_rare(entry: Entry, last_word: str) -> bool:
    return entry.use == look_up(last_word).use == "name"


@lru_cache(maxsize=1 << 16)
def _names(part: str) -> list[Name]:
    spans = list(_spans(words(part)))
    capitals = {word.lower() for word in _CAPITALS.findall(with_initials_joined(part))}
    others = sum(entry.use in ("name", "common") for _, entry in spans)
    plain_words = {text for text, entry in spans if _is_plain_word(entry) and text not in capitals}
    names, after_and = [], False
    for at, (text, entry) in enumerate(spans, 1):
        is_last = at == len(spans)
        if text in _AND and not is_last and text not in capitals:
            after_and = True
        elif entry.candidates:
            name = Name(
                text,
                entry.candidates,
                is_common=entry.use != "name",
                in_capitals=text in capitals,
                is_alone=others <= (entry.use != "filler"),
                is_among_names=plain_words <= {text},
                is_last=is_last,
                opens_item=after_and,
            )
            names.append(name)
            after_and = False
    return names


def _is_plain_word(entry: Entry) -> bool:
    return entry.use == "common" or (entry.use == "name" and not entry.candidates)


def _spans(all_words: list[str]) -> Iterator[tuple[str, Entry]]:
    """Cuts the words into the longest names that are known, from the left."""
    start = 0
    while start < len(all_words):
        text, entry, start = _longest(all_words, start)
        yield text, entry


def _longest(all_words: list[str], start: int) -> tuple[str, Entry, int]:
    text, end = all_words[start], start + 1
    entry = look_up(text)
    best = text, entry, end
    while entry.is_prefix and end < len(all_words):
        text, end = f"{text} {all_words[end]}", end + 1
        entry = look_up(text)
        if entry.candidates or entry.use != "name":
            best = text, entry, end
    if best[2] == start + 1 < len(all_words):  # as in Hang Zhou and Viet Nam
        text = all_words[start] + all_words[start + 1]
        entry = look_up(text) if len(text) > 4 and best[1].use == "name" else gazetteer.UNKNOWN
        if any(one.weight >= 6 for one in entry.candidates):
            return text, entry, start + 2
    return best


def present_texts(location: str, resolve: _Resolver) -> Iterator[str]:
    """Yields the parts of a location that may say where someone is now, the likeliest first.

    In `ex-Moscow, now Berlin` that is Berlin. Where they come from is the last resort, and a place
    that they have left is in none of the parts.
    """
    if not _ANY_MARKER.search(location):
        yield location
        return
    with_origin = _without(_ELSEWHERE_CLAUSE, location, resolve)
    present = _without(_ORIGIN_CLAUSE, with_origin, resolve)
    yield _BEFORE_NOW.sub("", present, count=1)
    yield present
    yield with_origin


def _without(clauses: re.Pattern[str], text: str, resolve: _Resolver) -> str:
    """Cuts out each clause, with the region and country that follow its place after commas."""
    while clause := clauses.search(text):
        end = clause.end()
        while part := _NEXT_PART.match(text, end):
            if not _is_area_of(part[1].strip(), text[clause.start() : end], resolve):
                break
            end = part.end()
        text = f"{text[: clause.start()]};{text[end:]}"
    return text


def _is_area_of(part: str, clause: str, resolve: _Resolver) -> bool:
    area = resolve(part)
    if not area or area.city or not resolve(clause):
        return False
    together = resolve(f"{clause}, {part}")
    is_code = len(part) == 2
    return is_code or bool(together and together.city)
