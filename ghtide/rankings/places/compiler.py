"""Compiles GeoNames, ISO 3166 and knowledge.toml into the gazetteer's entries."""

import gettext
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from math import log10
from pathlib import Path

import msgspec
import pycountry
from msgspec.structs import replace

from ghtide.rankings.places.gazetteer import Entry, deletions, key
from ghtide.rankings.places.place import Candidate, countries, geonames, read_knowledge, split_list

_SURE = 8.0
"""The weight of a country's English name and of our own aliases, which no city outweighs."""
_REGION, _COUNTY, _CODE = 4.7, 3.9, 4.5
_ONLY_BESIDE_A_CITY = -9.0
_WELL_KNOWN = 6.0
"""From this weight, a name is also found misspelt or without its spaces."""
_WITH_OTHER_NAMES, _GIVES_ITS_NAME, _WITH_AIRPORT = 10_000, 25_000, 500_000
"""From these populations a city gets its other names, outweighs a region of the same name, and is
found by its airport's code."""

_LOCALES = Path(pycountry.LOCALES_DIR)


class _City(msgspec.Struct, gc=False):
    name: str
    latitude: float
    longitude: float
    countrycode: str
    population: int
    admin1code: str
    alternatenames: msgspec.Raw


def compile_entries() -> dict[str, Entry]:
    """Builds the gazetteer: an entry for every normalised name."""
    return _Compiler().entries()


class _Compiler:
    def __init__(self) -> None:
        self._knowledge = known = read_knowledge()
        self._entries: dict[str, Entry] = defaultdict(Entry)
        self._country_bonus: dict[str, float] = defaultdict(float)
        self._country_bonus |= dict.fromkeys(split_list(known.some_developers), 0.35)
        self._country_bonus |= dict.fromkeys(split_list(known.many_developers), 0.7)
        self._region_words = set(map(key, split_list(known.region_words)))
        self._region_names: dict[str, str] = {}
        """By ISO 3166-2 code, for the regions that GeoNames' cities can be placed in."""
        self._by_admin1: dict[tuple[str, str], str] = {}
        iso_names = {region.code: region.name for region in pycountry.subdivisions}
        for country, pairs in known.admin1.items():
            for pair in split_list(pairs):
                iso, _, admin1 = pair.partition(" ")
                name = self._short_name(iso_names[f"{country}-{iso}"])
                name = name.replace("ā", "a").replace("ī", "i")  # as India itself writes them
                self._region_names[f"{country}-{iso}"] = name
                self._by_admin1[country, admin1 or iso] = name

    def entries(self) -> dict[str, Entry]:
        self._add_countries()
        self._add_regions()
        self._add_cities()
        self._add_aliases()
        for name in split_list(self._knowledge.common):
            self._entries[key(name)].use = "common"
        for name in split_list(self._knowledge.fillers):
            codes = [one for one in self._entries[key(name)].candidates if one.is_code]
            self._entries[key(name)] = Entry(codes, use="filler")
        for name in split_list(self._knowledge.nowhere):
            self._entries[key(name)] = Entry(use="nowhere")
        for name in list(self._entries):
            while name := name.rpartition(" ")[0]:
                self._entries[name].is_prefix = True
        return self._entries

    def _add(self, name: str, candidate: Candidate) -> None:
        if len(name) > 1:
            self._entries[name].candidates.append(candidate)

    def _add_with_typos(self, name: str, candidate: Candidate) -> None:
        self._add(name, candidate)
        if candidate.weight >= _WELL_KNOWN and name.isascii():
            squeezed = name.replace(" ", "")
            if squeezed != name:
                self._add(squeezed, candidate)
            for shortened in deletions(squeezed) if len(squeezed) >= 7 else ():
                self._add(f"~{shortened}", candidate)

    def _add_countries(self) -> None:
        catalogues = _translations("iso3166-1").values()
        for code, country in countries().items():
            listing = pycountry.countries.get(alpha_2=code)
            fields = ("name", "common_name", "official_name")
            names = {country.name, *(getattr(listing, field, "") for field in fields)} - {""}
            english = set(map(key, names))
            for name in english:
                self._add_with_typos(name, Candidate("country", code, _SURE))
            # Granada is more often the city than Grenada in Spanish.
            size = log10(country.population + 1) + self._country_bonus[code]
            translated = {one.gettext(name) for one in catalogues for name in names}
            for name in set(map(key, translated)) - english:
                if len(name) > 2:  # not some language's abbreviation, such as UC for Australia
                    self._add(name, Candidate("country", code, size - 1.5))
            for name in (code, country.iso3):
                self._add(name.lower(), Candidate("country", code, size / 2 + 0.5, is_code=True))

    def _add_regions(self) -> None:
        for region in pycountry.subdivisions:
            country, code = region.code.split("-")
            if self._names_a_country(key(self._short_name(region.name)), country):
                continue  # ISO lists Hong Kong, Puerto Rico and the like twice
            name = self._region_names.get(region.parent_code or region.code)
            famous = country in ("US", "CA", "AU", "GB") and not region.parent_code
            weight = 6.2 if famous else _COUNTY if region.parent_code else _REGION
            candidate = Candidate("region", country, weight + self._country_bonus[country], name)
            spellings = {
                region.name,
                *(one.gettext(region.name) for one in _region_translations(country)),
            }
            bare = {self._short_name(part) for one in spellings for part in one.split("[")}
            for spelling in set(map(key, spellings | bare)):
                self._add_with_typos(spelling, candidate)
            if code.isalpha() and (name or country == "IT"):  # Italians add their province's
                weight = self._weight_of_code(country, code)
                self._add(code.lower(), replace(candidate, weight=weight, is_code=True))

    def _weight_of_code(self, country: str, code: str) -> float:
        coded = split_list(self._knowledge.coded_regions)
        if country not in coded:
            return _ONLY_BESIDE_A_CITY
        if code in split_list(self._knowledge.rather_countries):
            return _CODE - 1
        return _CODE + 1 - coded.index(country) / 4

    def _names_a_country(self, name: str, other_than: str) -> bool:
        candidates = self._entries[name].candidates if name != "georgia" else []
        return any(one.weight == _SURE and one.country != other_than for one in candidates)

    def _short_name(self, region: str) -> str:
        """A region's name without notes, and without words like `Province`."""
        parts = re.split(r"[,(\[\]]", region)[0].split()
        kept = " ".join(part for part in parts if key(part) not in self._region_words)
        return re.sub("(?<=..)[省市県府都]$", "", kept)

    def _add_cities(self) -> None:
        cities = msgspec.json.decode(geonames("cities1000.json"), type=dict[str, _City])
        for city in cities.values():
            country = city.countrycode
            candidate = Candidate(
                "city",
                country,
                log10(max(city.population, 1000)) + self._country_bonus[country],
                self._by_admin1.get((country, city.admin1code)),
                city.name,
                city.population,
                city.latitude,
                city.longitude,
            )
            own = key(city.name)
            self._add_with_typos(own, self._outweighing_region(own, candidate))
            if city.population >= _WITH_OTHER_NAMES:
                self._add_other_names(city, own, candidate)

    def _add_other_names(self, city: _City, own: str, candidate: Candidate) -> None:
        # They include names of long ago, so York must outweigh Toronto.
        other = replace(candidate, weight=candidate.weight - 1.4)
        names = set()
        for name in msgspec.json.decode(city.alternatenames):
            if re.search(r"\d", name):  # without its digits, Paris 15e would be Paris 11e too
                continue
            if not name.isascii() or not (name.islower() or name.isupper()):
                names.add(key(name))  # the lower-case ones are machine transliterations
            elif len(name) == 3 and name.isupper() and city.population >= _WITH_AIRPORT:
                self._add(name.lower(), replace(candidate, weight=_CODE, is_code=True))
        for name in names - {own}:
            if not name.isascii():
                self._add(name, self._outweighing_region(name, candidate))
            elif len(name) > 3:
                is_alike = name[0] == own[:1] and city.population >= 4 * _GIVES_ITS_NAME
                self._add(name, self._outweighing_region(name, other) if is_alike else other)

    def _outweighing_region(self, name: str, city: Candidate) -> Candidate:
        """Weights a city above the region of its name: Lisboa is the city, not the district."""
        if city.population >= _GIVES_ITS_NAME:
            for one in self._entries[name].candidates:
                around = one.country == city.country and one.region in (None, city.region)
                if around and one.level == "region" and city.weight <= one.weight < _WELL_KNOWN:
                    return replace(city, weight=one.weight + 0.6)
        return city

    def _add_aliases(self) -> None:
        for names, candidate in list(self._aliases()):
            for name in split_list(names):
                is_code = name.isascii() and name.isupper() and len(name) <= 2
                self._add_with_typos(
                    key(name), replace(candidate, weight=_SURE + 0.1, is_code=is_code)
                )

    def _aliases(self) -> Iterator[tuple[str, Candidate]]:
        for code, names in self._knowledge.countries.items():
            yield names, Candidate("country", code, 0)
        for code, names in self._knowledge.regions.items():
            yield names, Candidate("region", code[:2], 0, self._region_names.get(code))
        for city, names in self._knowledge.cities.items():
            country, name = city.split(" ", 1)
            namesakes = self._entries[key(name)].candidates
            there = (one for one in namesakes if one.city and one.country == country)
            yield names, max(there, key=lambda one: one.weight)


@cache
def _translations(standard: str) -> dict[str, gettext.NullTranslations]:
    """An ISO standard's names in other languages, by locale, from Debian's iso-codes."""
    locales = (path.parts[-3] for path in _LOCALES.glob(f"*/LC_MESSAGES/{standard}.mo"))
    return {one: gettext.translation(standard, _LOCALES, [one]) for one in sorted(locales)}


@cache
def _region_translations(country: str) -> list[gettext.NullTranslations]:
    """The names of regions in English and in the country's main languages."""
    spoken = {
        "en",
        *(tag.partition("-")[0] for tag in split_list(countries()[country].languages)[:3]),
    }
    catalogues = _translations("iso3166-2").items()
    return [one for locale, one in catalogues if locale.partition("_")[0] in spoken]
