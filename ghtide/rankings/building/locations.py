"""Geocodes each distinct location once, and numbers the places."""

from collections import Counter
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import asdict

from ghtide.rankings import stored
from ghtide.rankings.directory import places_of
from ghtide.rankings.places.gazetteer import key
from ghtide.rankings.places.geocoder import Geocoder
from ghtide.rankings.places.place import Place

_PLACES = pa.schema(
    {
        **dict.fromkeys(("country_code", "city", "region", "words"), pa.string()),
        "accounts": pa.int32(),
    }
)


def locate(
    locations: pa.DictionaryArray, geocoder: Geocoder, earlier: Path | None
) -> tuple[pa.Table, pa.Table]:
    """Returns the tables `locations` and `places`. `earlier` is a build by the same geocoder."""
    texts = locations.dictionary.to_pylist()
    known = _answers(earlier) if earlier else {}
    found = [known[text] if text in known else geocoder.place(text) for text in texts]

    accounts: Counter[Place] = Counter()
    counts = pc.value_counts(locations.indices.drop_null())
    for index, count in zip(*(part.to_pylist() for part in counts.flatten()), strict=True):
        place = found[index]
        if place:
            for area in {place, place.whole_country()}:
                accounts[area] += count
    places = sorted(accounts, key=Place.order)
    numbers = {place: number for number, place in enumerate(places)}
    columns = {
        "text": locations.dictionary,
        "country": pa.array([p and numbers[p.whole_country()] for p in found], pa.int32()),
        "city": pa.array([numbers[p] if p and p.city else None for p in found], pa.int32()),
    }
    rows = [asdict(p) | {"words": key(p.label), "accounts": accounts[p]} for p in places]
    return pa.table(columns), pa.Table.from_pylist(rows, _PLACES)


def _answers(build: Path) -> dict[str, Place | None]:
    locations = stored.read_table(build, "locations")
    places = places_of(stored.read_table(build, "places"))
    numbers = pc.coalesce(locations["city"], locations["country"]).to_pylist()
    answers = (None if number is None else places[number] for number in numbers)
    return dict(zip(locations["text"].to_pylist(), answers, strict=True))
