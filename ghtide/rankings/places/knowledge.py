"""What the geocoder knows beside its data sets: `knowledge.toml`, typed."""

import tomllib
from functools import cache
from importlib.resources import files

import msgspec

from ghtide.rankings.places.place import Meaning


class Knowledge(msgspec.Struct, forbid_unknown_fields=True):
    """Lists are texts with commas between their entries."""

    nowhere: str
    fillers: str
    common: str
    region_words: str
    many_developers: str
    some_developers: str
    coded_regions: str
    rather_countries: str
    also_in: dict[str, str]
    admin1: dict[str, str]
    countries: dict[str, str]
    regions: dict[str, str]
    cities: dict[str, str]


@cache
def read_knowledge() -> Knowledge:
    text = files(__package__).joinpath("knowledge.toml").read_text(encoding="utf-8")
    return msgspec.convert(tomllib.loads(text), Knowledge)


def is_also_in(place: Meaning, area: Meaning) -> bool:
    """Whether people write the place with this area, although the gazetteer has it elsewhere."""
    also_in = read_knowledge().also_in
    areas = also_in.get(place.region or place.country)
    return areas is not None and (area.region or area.country) in listed(areas)


def listed(text: str) -> list[str]:
    return [entry.strip() for entry in text.split(",")]
