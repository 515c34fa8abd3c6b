"""Importing, geocoding, ranking and the static site."""

import csv
import gzip
import os
import shutil
from statistics import median_low

import duckdb
import msgspec

import ghtide
from benchmarks import hours, rankings_data
from benchmarks.everywhere.server import serving
from benchmarks.measure import cli, expect, feature, python

SEED = 7
LANGUAGE = "Python"
_BOARD = """
SELECT login FROM read_csv($repos) JOIN read_csv($users) ON owner = login
WHERE language = $language AND NOT fork AND type = 'User'
GROUP BY login ORDER BY sum(stars) DESC, count(*) DESC, lower(login) LIMIT 25
"""


def files_of(users):
    folder = rankings_data.build(users, SEED)
    return folder / "users.csv", folder / "repos.csv"


def first_page(users, repos):
    files = {"users": str(users), "repos": str(repos), "language": LANGUAGE}
    return [login for (login,) in duckdb.execute(_BOARD, files).fetchall()]


def rank_by_cli(store, language=LANGUAGE):
    cost, printed = cli("rank", "--store", store, "--language", language, "--format", "json")
    return cost, msgspec.json.decode(printed)


def checked(answer, logins):
    cost, rows = answer
    expect([row["login"] for row in rows], logins)
    return cost


@feature("Import and rank", "users", 1_000, 40_000)
def boards(size, folder):
    files, store = files_of(size), folder / "lake"
    logins = first_page(*files)
    yield "CLI, import of CSV", cli("import", "--store", store, *files)[0]
    yield "CLI, first build", checked(rank_by_cli(store), logins)
    yield "CLI, nothing changed", checked(rank_by_cli(store), logins)
    call = f"ghtide.rank({LANGUAGE!r}, ghtide.Settings(store={str(store)!r}))"
    cost, printed = python(f"print(*{call}['login'].to_pylist())")
    expect(printed.split(), logins)
    yield "Python, nothing changed", cost

    with serving(store) as server:
        cost, page = server.timed("/rankings", language=LANGUAGE)
        expect([login for login in logins if f">{login}<" in page.text], logins)
        yield "HTTP, a new server's first page", cost
        pages = (server.timed("/rankings", language=LANGUAGE, page=n) for n in range(2, 11))
        yield "HTTP, a page", median_low(cost for cost, _ in pages)
        profiles = (server.timed(f"/rankings/users/{login}") for login in logins)
        yield "HTTP, a profile", median_low(cost for cost, _ in profiles)

    lines = [str(as_json_lines(file)) for file in files]
    settings = f"ghtide.Settings(store={str(store)!r})"
    cost, printed = python(f"print(sum(ghtide.import_file(f, {settings}).stored for f in {lines}))")
    expect(int(printed), size * 5 // 2)
    yield "Python, import again, as JSON Lines", cost
    with serving(store) as server:
        cost, answer = server.timed("/api/v0/users", language=LANGUAGE)
        yield "HTTP, first build after that", checked((cost, answer.json()["users"]), logins)


def as_json_lines(file):
    if not (lines := file.with_suffix(".jsonl.gz")).exists():
        duckdb.execute(f"COPY (FROM '{file}') TO '{lines}' (FORMAT json)")
    return lines


@feature("Rank from archive hours", "events", 1_000, 30_000)
def from_events(size, folder):
    first, second = sorted(hours.build("mixed", 2, size, SEED).iterdir())
    store = folder / "lake"
    cli("run", "--source", first, "--store", store)
    cost, rows = rank_by_cli(store, "JavaScript")
    expect(rows[0]["stars"] >= most_stars(first) > 0, True)
    yield "CLI, first build", cost
    cli("run", "--source", second, "--store", store)
    cost, rows = rank_by_cli(store, "JavaScript")
    shutil.rmtree(store / "_derived")
    expect(rows, rank_by_cli(store, "JavaScript")[1])
    yield "CLI, after as many again", cost


def most_stars(hour):
    """Of the people's own JavaScript repositories that the hour's first pull requests go to."""
    with gzip.open(hour) as lines:
        events = map(msgspec.json.decode, lines.readlines(2_000_000))
    pulls = (one["payload"].get("pull_request", {}) for one in events if "org" not in one)
    repos = [pull["base"]["repo"] for pull in pulls if "base" in pull]
    own = (one for one in repos if one.get("language") == "JavaScript" and not one["fork"])
    return max(one["stargazers_count"] for one in own)


@feature("Static site", "users", 300, 3_000)
def site(size, folder):
    files, store = files_of(size), folder / "lake"
    cli("import", "--store", store, *files)
    logins = [row["login"] for row in rank_by_cli(store)[1]]
    yield "CLI", cli("rank", "--store", store, "--site", folder / "site", "--language", LANGUAGE)[0]
    call = f"ghtide.write_site('site', ghtide.Settings(store='lake'), language={LANGUAGE!r})"
    yield "Python, over the last", python(call, cwd=folder)[0]
    page = (folder / "site/index.html").read_text(encoding="utf-8")
    expect([login for login in logins if f">{login}<" in page], first_page(*files))


@feature("Geocode", "distinct locations", 100, 10_000)
def geocode(size, folder):
    texts, typed = rankings_data.locations(size, SEED), folder / "locations"
    typed.write_text("\n".join(texts), encoding="utf-8")
    last = ghtide.geocode(texts[-100:], ghtide.Settings())["country_code"].fill_null("").to_pylist()
    environment = os.environ | {"XDG_CACHE_HOME": str(folder)}
    for interface in ("CLI, with the first indexing", "CLI"):
        with typed.open() as lines:
            cost, printed = cli("geocode", "--format", "csv", stdin=lines, env=environment)
        expect([code for *_, code in csv.reader(printed.splitlines()[-100:])], last)
        yield interface, cost
    call = "ghtide.geocode(open('locations', encoding='utf-8'), ghtide.Settings())"
    cost, printed = python(
        f"print({call}['country_code'][-100:].fill_null('').to_pylist())", cwd=folder
    )
    expect(printed.strip(), repr(last))
    yield "Python", cost
