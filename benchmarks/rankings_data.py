"""Made-up users and repositories, as CSV. The same size and seed give the same files.

Stars, languages, places and repositories per owner are all skewed, as they are on GitHub, and no
file is in the order of any column.
"""

from pathlib import Path
from random import Random

import duckdb
import msgspec
import pyarrow as pa

from benchmarks.hours import WORK
from ghtide.rankings.places.place import country_names, geonames

LANGUAGES = [
    *("JavaScript", "Python", "Java", "Ruby", "PHP", "C++", "CSS", "C#", "Go", "C", "Shell"),
    *("TypeScript", "Swift", "Rust", "Kotlin", "Scala", "Perl", "Lua", "R", "Haskell"),
    *(f"Language {number}" for number in range(180)),
]
_FORMS = ["{city}", "{city}, {country}", "{city}, {code}", "{other}", "{city} / {second}"]
_FORMS += ["Greater {city} Area", "{street} Main Street, {city}, {country}", "{word} {street}"]

_USERS = """
SELECT id(n) AS id, login(n) AS login,
       if(is_organisation(n), 'Organization', 'User') AS type,
       if(chance(n, 'told') < 0.4, location, NULL) AS location
FROM range($users) AS user(n)
JOIN locations ON locations.number = floor($locations * pow(chance(n, 'where'), 5))
ORDER BY hash(n, 'order')
"""
_REPOS = """
SELECT id(n) AS id, login(owner) AS owner, 'project-' || to_base(id(n), 36) AS name,
       if(chance(n, 'told') < 0.85,
          $languages[floor(pow(len($languages) + 1, pow(chance(n, 'language'), 1.5)))::INTEGER],
          NULL) AS language,
       least(floor(pow(chance(n, 'stars'), -0.9) - 1), 400000)::INTEGER AS stars,
       chance(n, 'fork') < 0.2 AS fork
FROM (SELECT n, floor($users * 0.6 * pow(chance(n, 'owner'), 1.5))::BIGINT AS owner
      FROM range($repos) AS repo(n))
"""
_MACROS = """
SET enable_progress_bar = false;
CREATE MACRO chance(n, what) AS
    (hash(hash(n + {seed} * 1000000000::BIGINT) // 2 + hash(what) // 2) + 1.0::DOUBLE) / pow(2, 64);
CREATE MACRO id(n) AS 1 + n * 48271 % 200000033;
CREATE MACRO is_organisation(n) AS chance(n, 'organisation') < 0.04;
-- The `u` keeps a login from ending in `-ci` or `-bot`, which ghtide would not rank.
CREATE MACRO login(n) AS
    ['a', 'B', 'chris', 'dev-', 'j', 'Ma', 'the', 'x'][1 + (hash(n) % 8)::INTEGER]
    || substr(md5(n::VARCHAR), 1, (hash(n, 1) % 5)::INTEGER) || '-u' || lower(to_base(id(n), 36));
"""


def locations(count, seed=1):
    """Distinct texts, those of the largest cities first."""
    cities = sorted(
        msgspec.json.decode(geonames("cities15000.json")).values(),
        key=lambda city: -city["population"],
    )
    random, texts = Random(seed), {}
    while len(texts) < count:
        city, second = (
            cities[int(random.random() * min(len(texts) + 20, len(cities)))] for _ in "12"
        )
        text = random.choice(_FORMS).format(
            city=city["name"],
            second=second["name"],
            other=random.choice(city["alternatenames"] or [""]) or city["name"],
            country=country_names()[city["countrycode"]],
            code=city["countrycode"],
            street=random.randrange(1, 999),
            word="".join(random.choices("aeioubdklmnrst", k=random.randint(4, 11))),
        )
        texts[text.strip()] = None
    return list(texts)


def build(users: int, seed: int = 1) -> Path:
    """A folder with `users.csv` and `repos.csv`, which has half as many rows again. It is kept."""
    folder = WORK.resolve() / f"people-{users}-seed{seed}"
    if (folder / "ready").exists():
        return folder
    texts, repos = locations(users // 100, seed), users * 3 // 2
    folder.mkdir(parents=True, exist_ok=True)
    with duckdb.connect() as db:
        db.register("locations", pa.table({"number": range(len(texts)), "location": texts}))
        db.execute(_MACROS.format(seed=seed))
        sizes = {"users": users, "locations": len(texts)}
        db.sql(_USERS, params=sizes).write_csv(str(folder / "users.csv"))
        sizes = {"users": users, "repos": repos, "languages": LANGUAGES}
        db.sql(_REPOS, params=sizes).write_csv(str(folder / "repos.csv"))
    (folder / "ready").touch()
    return folder
