"""Rankings of made-up users and repositories, beside PostgreSQL: the build, pages and geocoding."""

import argparse
import csv
import gc
import os
import shutil
import statistics
import subprocess
import tempfile
from random import Random

import duckdb
import pyarrow as pa

import ghtide
from benchmarks import rankings_data
from benchmarks.everywhere.server import serving
from benchmarks.measure import GHTIDE, at_least, cli, expect, report, seconds, timed
from benchmarks.peers import with_postgres
from ghtide.rankings.places.geocoder import Geocoder
from ghtide.rankings.queries import open_boards

_TYPES = {"people": "User", "organisations": "Organization"}
_DIFFERING = """
WITH theirs AS (
    SELECT language, type, login, stars, repositories, {scope}_rank AS rank FROM ranks
    WHERE {scope} IS NOT NULL AND (language, type) IN (SELECT (language, type) FROM ours)
)
SELECT count(*), count(*) FILTER (ours IS DISTINCT FROM theirs)
FROM ours FULL JOIN theirs USING (language, type, login)
"""


def build(folder, texts):
    store = folder / "lake"
    files = [folder / "users.csv", folder / "repos.csv"]
    shutil.rmtree(store, ignore_errors=True)
    imported = seconds([*GHTIDE, "import", "--store", store, *files])
    with (folder / "places.csv").open("w", encoding="utf-8", newline="") as file:
        places = zip(texts, map(Geocoder().place, texts), strict=True)
        rows = [(text, p.country_code, p.city and p.label) for text, p in places if p]
        csv.writer(file).writerows([("location", "country", "city"), *rows])
    (ours, peak, _), _ = cli("rank", "--store", store, "--language", "JavaScript")
    with with_postgres.postgres() as run:
        loaded, _ = timed(lambda: run(with_postgres.LOAD.format(folder=folder)))
        theirs, _ = timed(lambda: run(with_postgres.BUILD))
        run(with_postgres.EXPORT.format(folder=folder))
    report("ghtide import; PostgreSQL's COPY", f"{imported:.1f} s; {loaded:.1f} s")
    report("build: ghtide; PostgreSQL", f"{ours:.1f} s; {theirs:.1f} s")
    at_least("faster than PostgreSQL", theirs / ours, 4)
    report("peak memory of the build", f"{peak / 1000:.2f} GB", "at most 4 GB", peak <= 4000)


def build_again(folder):
    """After a second import of both files, into a copy of the lake."""
    with tempfile.TemporaryDirectory(dir=folder) as copy:
        cacheless = shutil.ignore_patterns("_derived")
        store = shutil.copytree(folder / "lake", f"{copy}/lake", False, cacheless, os.link)
        cli("import", "--store", store, folder / "users.csv", folder / "repos.csv")
        question = ["rank", "--language", "JavaScript", "--format", "csv", "--store"]
        (taken, peak, _), board = cli(*question, store)
        expect(board, cli(*question, folder / "lake")[1])
    report("build after importing all twice", f"{taken:.1f} s, {peak / 1000:.2f} GB")


def compare(folder, boards):
    """Every world and country rank, and the city ranks of the first and the twentieth language."""
    world = [boards.board(kind, name) for kind in _TYPES for name in boards.languages(kind)]
    countries = [inner for board in world for inner in boards.within(board)]
    some = rankings_data.LANGUAGES[0:20:19]
    cities = [inner for one in countries if one.language in some for inner in boards.within(one)]

    def rows(board):
        table = boards.table(board, board.size).select(["login", "stars", "repositories", "rank"])
        table = table.add_column(0, "type", pa.repeat(_TYPES[board.kind], board.size))
        return table.add_column(0, "language", pa.repeat(board.language, board.size))

    with duckdb.connect() as db:
        db.execute(
            "CREATE TABLE ranks AS SELECT *, 1 AS world FROM read_csv(?)",
            [str(folder / "ranks.csv")],
        )
        for scope, chosen in (("world", world), ("country", countries), ("city", cities)):
            db.register("ours", pa.concat_tables(map(rows, chosen)).combine_chunks())
            [(compared, differing)] = db.sql(_DIFFERING.format(scope=scope)).fetchall()
            report(f"{scope} ranks that differ, of {compared:,}", differing, "none", not differing)


def requests(boards, random):
    """Boards as large as there are, at any depth, and profiles from the top to the bottom."""
    for _ in range(150):
        board = boards.board("people", random.choice(rankings_data.LANGUAGES[:4]))
        for _ in range(random.randrange(3)):
            board = random.choice(boards.within(board, 5) or [board])
        place, start = board.place, int(board.size * random.random() ** 3)
        where = {"city" if place.city else "country": place.label} if place else {}
        query = {"language": board.language, "page": start // 25 + 1, **where}
        login = boards.standings(board, start, 1)[0].account.login
        yield "a board's page", "/rankings", query
        yield "a board in the API", "/api/v0/users", query
        yield "a profile's page", f"/rankings/users/{login}", {}
        yield "a profile in the API", f"/api/v0/users/{login}", {}
        yield "a badge", f"/rankings/users/{login}/badge.svg", {}


def serve(folder, boards):
    times, asked = {}, list(requests(boards, Random(1)))
    gc.disable()  # a pause of this process is none of the server's
    with serving(folder / "lake") as server:
        for what, path, query in asked:
            taken = server.get(path, **query).elapsed
            times.setdefault(what, []).append(taken.total_seconds() * 1000)
    for what, each in times.items():
        figures = f"{each[0]:.0f}; {statistics.median(each):.1f}; {max(each):.1f} ms"
        report(f"{what}: first; median; slowest", figures, "at most 20 ms", max(each) <= 20)


def geocode(texts):
    command, typed = [*GHTIDE, "geocode", "--format", "csv"], "\n".join(texts).encode()
    with tempfile.TemporaryDirectory() as cache:
        options = {"env": os.environ | {"XDG_CACHE_HOME": cache}, "stdout": subprocess.DEVNULL}
        for when in ("on a new machine", "from then on"):
            taken, _ = timed(lambda: subprocess.run(command, input=typed, check=True, **options))
            report(
                f"geocoding {len(texts):,} locations, {when}",
                f"{taken:.1f} s",
                "at most 10 s",
                taken <= 10,
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=10_000_000, help="and 1.5 repositories each")
    every = ["build", "compare", "serve", "again", "geocode"]
    parser.add_argument("parts", nargs="*", default=every, help=", ".join(every))
    arguments = parser.parse_args()
    users, parts = arguments.users, arguments.parts
    folder, texts = rankings_data.build(users), rankings_data.locations(users // 100)
    print(f"{users:,} users, {users * 3 // 2:,} repositories, {len(texts):,} distinct locations")
    if "build" in parts:
        build(folder, texts)
    for part in (compare, serve):
        if part.__name__ in parts:
            part(folder, open_boards(ghtide.Settings(store=folder / "lake"))[0])
    if "again" in parts:
        build_again(folder)
    if "geocode" in parts:
        geocode(texts)


if __name__ == "__main__":
    main()
