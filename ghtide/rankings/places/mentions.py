"""Finds the names in a location, without yet deciding what they mean."""

import re
from collections.abc import Iterator
from functools import lru_cache

import msgspec

from ghtide.rankings.places import gazetteer
from ghtide.rankings.places.gazetteer import Entry
from ghtide.rankings.places.place import Meaning, countries
from ghtide.rankings.places.text import shortenings, with_initials_joined, words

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


class Name(msgspec.Struct, gc=False):
    """Some words of one part of a location, such as lies between two commas."""

    text: str
    meanings: list[Meaning]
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
    def likeliest(self) -> Meaning:
        return max(self.meanings, key=lambda one: one.weight)


Mention = tuple[int, Name]
"""A name, and the number of the list item that it is in."""


def mentions(location: str) -> list[Mention]:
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
            found.append((item - 1, Name(code, [Meaning("country", code, 6)])))
    return found


def misspelt(location: str, shortest: int) -> Iterator[Meaning]:
    """Well-known places that are one slip away from the location's first one or two words."""
    part = words(_PARTS.split(location)[0])
    for start in (part[:1], part[:2]) if len(part) <= 3 else ():
        entry, squeezed = look_up(" ".join(start)), "".join(start)
        if shortest <= len(squeezed) <= 20 and not entry.meanings and _is_rare(entry, start[-1]):
            for form in sorted(shortenings(squeezed)):
                yield from gazetteer.look_up(f"~{form}").meanings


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
        elif entry.meanings:
            name = Name(
                text,
                entry.meanings,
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
    return entry.use == "common" or (entry.use == "name" and not entry.meanings)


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
    while entry.goes_on and end < len(all_words):
        text, end = f"{text} {all_words[end]}", end + 1
        entry = look_up(text)
        if entry.meanings or entry.use != "name":
            best = text, entry, end
    if best[2] == start + 1 < len(all_words):  # as in Hang Zhou and Viet Nam
        text = all_words[start] + all_words[start + 1]
        entry = look_up(text) if len(text) > 4 and best[1].use == "name" else gazetteer.UNKNOWN
        if any(one.weight >= 6 for one in entry.meanings):
            return text, entry, start + 2
    return best
