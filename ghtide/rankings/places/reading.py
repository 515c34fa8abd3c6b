"""Decides which place a location means, by scoring how its names support each other."""

from math import cos, hypot, radians

import msgspec

from ghtide.rankings.places.mentions import Mention, Name, mentions, misspelt, present_texts
from ghtide.rankings.places.place import Candidate, Place, is_also_in

_MAX_LENGTH = 255
"""GitHub's own limit for a location. What lies beyond is not read."""
_DEPTH = {"country": 0, "region": 1, "city": 2}
_CONFIDENT = 4.8
"""A reading of this score, that of a town of some 15,000, is not passed over for a later one."""
_STATED = 4.5
"""From this weight, a name beside a town is surely the region or country that it spells."""
_METROPOLIS = 500_000
_DISTRICT_KM = 15


class _Reading(msgspec.Struct, gc=False):
    """A candidate for the mention at a position, and the positions of those that support it."""

    score: float
    candidate: Candidate
    position: int
    supporters: list[int]


def resolve_location(location: str) -> Place | None:
    """Finds the place where a location says that someone is now. Of a list, that is the first."""
    texts = present_texts(location[:_MAX_LENGTH], _first_place)
    return next(filter(None, map(_first_place, texts)), None)


def _first_place(location: str) -> Place | None:
    found = mentions(location)
    readings = [best for at in range(len(found)) if (best := _best_reading(found, at))]
    candidate = _chosen(readings, found) if readings else None
    if candidate is None or not candidate.city:
        # A short word is a typo of too many names, unless its country is given.
        typos = list(misspelt(location, 6 if candidate else 8))
        typos = [one for one in typos if not candidate or _lies_in(one, candidate)]
        candidate = max(typos, key=lambda one: one.weight, default=candidate)
    return candidate.place() if candidate else None


def _best_reading(found: list[Mention], position: int) -> _Reading | None:
    """The best candidate for a mention. A town unknown in its stated area becomes that area."""
    name = found[position][1]
    fitting, overruled = [], []
    for candidate in name.candidates:
        support, supporters = _support(candidate, found, position) if len(found) > 1 else (0, [])
        if not _is_credible(name, candidate, support):
            continue
        score = candidate.weight + support
        against = _contradicting_area(candidate, found, position) if len(found) > 1 else None
        if against is None:
            fitting.append(_Reading(score, candidate, position, supporters))
        else:
            area = _area_for(name, found[against][1])
            overruled.append(_Reading(score, area, position, [against]))
    return max(fitting or overruled, key=lambda one: one.score, default=None)


def _contradicting_area(candidate: Candidate, found: list[Mention], position: int) -> int | None:
    """The position of a region or country that is stated for a place, and does not hold it."""
    item, subject = found[position]
    # Paris is a department too, but `Paris, OH` is neither that nor the capital.
    depth = max(_DEPTH[candidate.level], _DEPTH[subject.likeliest.level])
    following = [at for at in range(position + 1, len(found)) if found[at][0] == item]
    # Some write the widest area first.
    leading = [at for at in range(position) if found[at][0] == item and found[at][1].is_alone]
    for others in (following, leading[::-1] if depth == _DEPTH["city"] else []):
        towns: list[Candidate] = []
        for at in others:
            name = found[at][1]
            if any(_contains(area, candidate) for area in name.candidates) or _abbreviates(
                name, candidate
            ):
                return None
            if _DEPTH[name.likeliest.level] >= depth or not _is_surely_an_area(name):
                towns += [one for one in name.candidates if one.city and one.weight >= _CONFIDENT]
            elif any(_contains(area, town) for area in name.candidates for town in towns):
                break  # the area is that of another town in a list
            else:
                return at
    return None


def _is_surely_an_area(name: Name) -> bool:
    area = name.likeliest
    if area.weight < _STATED:
        return False
    if not area.is_code or len(name.text) > 2:
        return name.is_among_names and _is_credible(name, area, 0)
    if name.in_capitals:
        return name.is_among_names or name.is_last
    # `paris, oh` ends in a code, and `Berlin in` does not.
    return name.is_among_names and name.is_last and (area.level == "region" or not name.is_common)


def _abbreviates(name: Name, city: Candidate) -> bool:
    """Whether a code is a city's or its country's initials: `Buenos Aires, BA` is not in Bahia."""
    if len(name.text) != 2 or not city.city:
        return False
    own_names = [city.place().country, city.city if city.population >= _METROPOLIS else ""]
    return any(name.text == "".join(word[0] for word in one.lower().split()) for one in own_names)


def _contains(area: Candidate, place: Candidate) -> bool:
    if _DEPTH[area.level] >= _DEPTH[place.level]:
        return False
    return (area.country == place.country and _support_from(place, area) > 0) or is_also_in(
        place, area
    )


def _area_for(town: Name, stated: Name) -> Candidate:
    """The stated area, by preference in a country with such a town: `Paris, IN` is Indiana."""
    with_namesakes = {one.country for one in town.candidates}
    areas = [one for one in stated.candidates if not one.city and one.weight > 0]
    return max(areas, key=lambda one: (one.country in with_namesakes, one.weight))


def _is_credible(name: Name, candidate: Candidate, support: float) -> bool:
    if candidate.is_code:
        return _is_credible_code(name, candidate, support)
    if name.is_common:
        return support >= 4 or (name.is_alone and (support >= 3 or candidate.weight >= 5.6))
    if support >= 2.4:
        return True
    # The shorter a name, the likelier it is that some town has it by chance.
    letters = len(name.text) if name.text.isascii() else 6
    if name.is_alone:
        return letters >= 6 or candidate.weight >= 4.6 + (letters < 4)
    return candidate.weight >= (_CONFIDENT if letters >= 9 else 5.3 if letters > 4 else 6)


def _is_credible_code(name: Name, code: Candidate, support: float) -> bool:
    if code.weight < 3.5 or _is_only_a_word(name):
        return False
    if code.weight > 8:  # our own aliases, such as SF and UK
        return True
    is_clear, is_pair = name.in_capitals or code.weight >= 5.5, len(name.text) == 2
    if name.is_alone:
        return is_clear or is_pair or support > 0
    return is_clear and (support >= 3 or (name.is_last and is_pair))


def _is_only_a_word(name: Name) -> bool:
    return name.is_common and not name.in_capitals


def _support(candidate: Candidate, found: list[Mention], position: int) -> tuple[float, list[int]]:
    """The score that the other names add to a candidate, and which of them contain it."""
    item = found[position][0]
    best: dict[str, tuple[float, int]] = {}
    for at, (other_item, name) in enumerate(found):
        for other in () if at == position else name.candidates:
            gain = _support_from(candidate, other) if other.country == candidate.country else 0
            if gain and (not other.is_code or _is_code_of(name, other, at - position)):
                if other_item != item:  # between slashes may be an address, or else a list
                    gain *= 0.7 if other.level == "region" else 0.45
                best[other.level] = max((gain, at), best.get(other.level, (0, 0)))
    supporters = [at for level, (_, at) in best.items() if level != "city"]
    return sum(gain for gain, _ in best.values()), supporters


def _support_from(candidate: Candidate, other: Candidate) -> float:
    """The score that `other`, which is in the same country, adds to a candidate."""
    same_region = candidate.region is not None and candidate.region == other.region
    if other.city and candidate.city:
        if other.weight < 5.5 or other.city == candidate.city:
            return 0
        return 2.4 if _kilometres(candidate, other) < 60 else 0.4
    if _DEPTH[other.level] >= _DEPTH[candidate.level]:
        return 0
    if other.level == "country":
        return 3.5
    return 4 if same_region else 0 if candidate.region and other.region else 3


def _is_code_of(name: Name, code: Candidate, distance: int) -> bool:
    if _is_only_a_word(name) and not (name.is_last and distance > 0):
        return False
    return distance in (-1, 1) or code.weight > 0


def _chosen(readings: list[_Reading], found: list[Mention]) -> Candidate:
    """Picks one of the readings: not one that only supports another, and rather an early one."""
    remaining: list[_Reading] = []
    for reading in sorted(readings, key=lambda one: (-_DEPTH[one.candidate.level], -one.score)):
        if not any(reading.position in one.supporters for one in remaining):
            remaining.append(reading)

    def preference(reading: _Reading) -> tuple[bool, int, float]:
        first = min([reading.position, *reading.supporters])
        return reading.score >= _CONFIDENT, -found[first][0], reading.score - first

    best = max(remaining, key=preference)
    return _whole_city(best.candidate, found[best.position][0], found)


def _whole_city(candidate: Candidate, item: int, found: list[Mention]) -> Candidate:
    """Replaces a district, which GeoNames lists as a city: `Shibuya, Tokyo` is Tokyo."""
    larger = [
        other
        for other_item, name in (found if candidate.city and len(found) > 1 else ())
        for other in (name.candidates if other_item == item else ())
        if other.population > max(4 * candidate.population, _METROPOLIS)
        and _kilometres(candidate, other) < _DISTRICT_KM
    ]
    return max(larger, key=lambda one: one.weight, default=candidate)


def _lies_in(candidate: Candidate, area: Candidate) -> bool:
    return (
        bool(candidate.city)
        and candidate.country == area.country
        and _support_from(candidate, area) > 0
    )


def _kilometres(one: Candidate, other: Candidate) -> float:
    east = (one.longitude - other.longitude) * cos(radians(one.latitude))
    return 111 * hypot(one.latitude - other.latitude, east)
