import subprocess
from itertools import chain
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ghtide
from ghtide.rankings.places.geocoder import geocode
from ghtide.rankings.places.place import Place, country_names
from ghtide.rankings.places.reading import resolve_location
from tests.support.cli import COMMAND

CITIES = {
    "San Francisco, California, United States": [
        "SF Bay Area",
        "SF",
        "San Fransisco, CA",
        "sanfrancisco",
    ],
    "Munich, Bayern, Germany": [
        "München",
        "Muenchen, Deutschland",
        "MUNICH",
        "🇩🇪 Munich",
        "Germany / Munich",
    ],
    "Beijing, China": ["北京", "中国北京市海淀区", "Bei Jing", "Peking, P.R. China"],
    "Portland, Maine, United States": ["Portland, ME", "portland me", "Portland (Maine)"],
    "Portland, Oregon, United States": ["Portland", "Portland, OR", "PDX", "Portland or Seattle"],
    "Cambridge, England, United Kingdom": ["Cambridge, UK", "Cambridge England"],
    "Cambridge, Massachusetts, United States": [
        "Cambridge, MA",
        "Cambridge, Mass.",
        "Cambridge, U.S.A.",
    ],
    "Paris, Texas, United States": ["Paris, TX"],
    "London, Ontario, Canada": ["London, ON", "London, Canada"],
    "Berlin, Germany": [
        "Berlin, DE",
        "Europe/Berlin",
        "Berlin / USA",
        "Berlin ↔ London",
        "Berlin <-> London",
        "Berlin & Paris",
    ],
    "Tokyo, Japan": ["東京都渋谷区", "Shibuya, Tokyo"],
    "New York City, New York, United States": [
        "NYC",
        "New York",
        "Brooklyn, NY",
        "New York, NY, USA",
    ],
    "Saint Petersburg, Russia": ["Санкт-Петербург", "St. Petersburg, Russia"],
    "Lisbon, Portugal": ["Lisboa"],
    "Seoul, South Korea": ["대한민국 서울", "Seoul, Korea"],
    "Cairo, Egypt": ["القاهرة"],
    "Campinas, São Paulo, Brazil": ["Campinas - SP", "Campinas/SP", "Campinas, São Paulo, Brasil"],
    "Atlanta, Georgia, United States": ["Atlanta, Georgia"],
    "Tbilisi, Georgia": ["Tbilisi, Georgia"],
    "Reading, England, United Kingdom": ["Reading, UK"],
    "Paris, Île-de-France, France": ["Paris 11e"],
    "Berkeley, California, United States": ["UC Berkeley"],
    "Wilmington, Delaware, United States": ["Wilmington, DE"],
    "Odessa, Texas, United States": ["Odessa, TX"],
}
COUNTRIES = {
    "Brazil": ["🇧🇷", "Brasil", "BRA"],
    "United States": ["Remote, US", "California", "Tinyville, VT", "Somewhere in the USA"],
    "United Kingdom": [
        "Scotland",
        "U.K.",
        "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f",
    ],
    "Germany": ["Allemagne", "Германия", "Bavaria", "Remote (Germany)", "DE"],
    "Netherlands": ["NL", "Remote, NL"],
}
NOWHERE = [
    "",
    "Earth",
    "localhost",
    "remote",
    "127.0.0.1",
    "/dev/null",
    "The Internet",
    "Europe",
    "N/A",
]
NOWHERE += [
    "Planet Mars",
    "Java developer",
    "reading a book",
    "https://paris.example",
    "me@london.example",
]


@pytest.mark.parametrize(("label", "texts"), (CITIES | COUNTRIES).items(), ids=lambda one: one[0])
def test_places_as_people_write_them(label, texts):
    assert {
        text: getattr(resolve_location(text), "label", None) for text in texts
    } == dict.fromkeys(texts, label)


@pytest.mark.parametrize(
    ("country", "texts"),
    {
        "US": "Paris, OH|Moscow, OH|paris, oh|Paris Ohio|Paris OH USA|OH, Paris|Paris, IN|NYC, CA"
        "|Moscow, Clermont County, Ohio|Paris, OH 44669|Chicago, IN|Cardiff-by-the-Sea CA",
        "DE": "London, Germany|Madrid, Bavaria|Germany, Moscow",
        "CA": "Paris, Yukon|Tokyo, BC",
        "AU": "Moscow, NSW",
        "GB": "Moscow, Scotland",
    }.items(),
    ids=lambda value: value[:2],
)
def test_a_stated_region_or_country_wins_although_it_has_no_such_town(country, texts):
    found = {text: resolve_location(text) for text in texts.split("|")}
    assert found == dict.fromkeys(found, Place(country))


def test_no_capital_outweighs_the_state_that_is_stated():
    states = ["OH", "Ohio", "VT", "Nevada", "WY", "ND", "Texas", "AK"]
    towns = ["Paris", "Moscow", "Tokyo", "London", "Berlin", "Cairo", "Lima", "Delhi", "Athens"]
    places = {
        (town, state): resolve_location(f"{town}, {state}") for town in towns for state in states
    }
    assert {text: place for text, place in places.items() if place.country_code != "US"} == {}


def test_what_only_looks_like_another_area_leaves_the_city_alone():
    cities = {
        "London SE1": "London",
        "1012 AB Amsterdam": "Amsterdam",
        "London IT consultant": "London",
        "London, Singapore": "London",
        "Berlin, University of Washington": "Berlin",
        "Buenos Aires, BA": "Buenos Aires",
        "Cape Town, SA": "Cape Town",
        "Galway, Co Mayo": "Galway",
        "Hong Kong, China": "Hong Kong",
        "Hyderabad, Andhra Pradesh": "Hyderabad",
        "Zurich, ETH": "Zürich",
    }
    assert {text: resolve_location(text).city for text in cities} == cities


def test_the_present_place_wins_over_a_former_one():
    texts = [
        "Ex-Moscow, now Berlin",
        "Ex-Moscow, Russia, Berlin",
        "Ex-Google, Berlin",
        "Moscow (formerly), Berlin",
        "formerly Paris, OH; Berlin",
        "Berlin (ex-Moscow)",
        "Moscow -> Kyiv → Berlin",
        "Moved from Moscow to Berlin",
        "Born in Kyiv, based in Berlin, Germany",
        "Brazil, living in Berlin",
        "Berlin for now, Moscow later",
        "Berlin, currently remote",
        "From Berlin, Germany",
    ]
    assert {text: resolve_location(text) for text in texts} == dict.fromkeys(
        texts, Place("DE", "Berlin", "Berlin")
    )
    assert (resolve_location("Ex-Moscow, Russia"), resolve_location("Ex-Moscow, Germany")) == (
        None,
        Place("DE"),
    )


def test_what_is_no_place_gets_none():
    assert {text: resolve_location(text) for text in NOWHERE} == dict.fromkeys(NOWHERE)


def test_every_country_is_found_by_its_name():
    found = {
        code: getattr(resolve_location(name), "country_code", None)
        for code, name in country_names().items()
    }
    assert found == {code: code for code in found}


@given(
    st.text(max_size=300)
    | st.lists(st.sampled_from([*chain(*CITIES.values()), *"/,&()"])).map(" ".join)
)
def test_any_text_gives_a_real_country_or_nothing(text):
    place = resolve_location(text)
    assert place is None or place.country_code in country_names()


def test_overrides_come_first_and_share_the_boards_of_known_cities():
    Path("places.csv").write_text(
        "My places\n\nLocation;City;Country Code\n"
        'the  hub;"Cambridge, MA";us\nHQ;München;Germany\nParis;;\nSmallville;Smallville;US\nup north;;NO\n',
        encoding="utf-8-sig",
    )
    rows = geocode(
        ["The Hub", "hq", "Paris", "Smallville", "Up North", "Lyon"],
        ghtide.Settings(places="places.csv"),
    )
    assert [
        row["country_code"] and Place(row["country_code"], row["city"], row["region"])
        for row in rows.to_pylist()
    ] == [
        resolve_location("Cambridge, MA"),
        resolve_location("Munich"),
        None,
        Place("US", "Smallville"),
        Place("NO"),
        resolve_location("Lyon"),
    ]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,Paris,", "line 2: the city 'Paris' has no country"),
        ("x,,Frnce", "did you mean 'France'"),
        ("x", "line 2: it has 1"),
    ],
)
def test_a_bad_override_is_named(row, message):
    Path("places.csv").write_text(f"location,city,country_code\n{row}\n")
    with pytest.raises(ghtide.UsageError, match=message):
        geocode([], ghtide.Settings(places="places.csv"))


def test_a_column_that_overrides_do_not_have_is_named(caplog):
    Path("places.csv").write_text("location,Town,country\nHQ,Oslo,NO\n")
    assert geocode("HQ", ghtide.Settings(places="places.csv"))["country_code"].to_pylist() == ["NO"]
    assert "places.csv: ignored 'Town'" in caplog.text


def test_the_command_gives_a_row_a_line_and_its_output_is_a_file_of_overrides():
    command = [*COMMAND, "geocode", "--format", "csv"]
    typed = "\ufeffMünchen\r\n\r\n=Earth\r\nMünchen".encode()
    printed = subprocess.run(command, input=typed, capture_output=True, check=True).stdout
    assert printed.decode().splitlines() == [
        "location,city,country_code",
        '"München","Munich","DE"',
        '"",,',
        '"\'=Earth",,',
        '"München","Munich","DE"',
    ]
    Path("places.csv").write_bytes(printed.replace(b'Earth",,', b'Earth",Oslo,NO'))
    assert geocode(["=Earth"], ghtide.Settings(places="places.csv"))["city"].to_pylist() == ["Oslo"]


def test_a_lone_text_is_one_location_and_a_null_is_nowhere():
    assert geocode("Oslo", ghtide.Settings())["city"].to_pylist() == ["Oslo"]
    assert geocode([None, "", "Oslo"], ghtide.Settings())["city"].to_pylist() == [
        None,
        None,
        "Oslo",
    ]
