"""Small lakes to rank, and boards as lists."""

import json
from itertools import count
from pathlib import Path

import ghtide
from ghtide.rankings.importing import import_file
from ghtide.rankings.queries import rank
from tests.support.cli import run
from tests.support.events import lines

SETTINGS = ghtide.Settings()
_NUMBERS = count()


def imported(*rows, as_of=None):
    path = Path(f"import-{next(_NUMBERS)}.json")
    path.write_text("\n".join(map(json.dumps, rows)))
    report = import_file(path, SETTINGS, as_of)
    assert report.bad_lines == []


def repo(name, stars, language="Go", **fields):
    return {"full_name": name, "stars": stars, "language": language, **fields}


def ingested(*events, **settings):
    path = Path(f"events-{next(_NUMBERS)}.json")
    path.write_bytes(lines(events))
    run(path, **settings)


def board(language="Go", columns=("login", "stars"), settings=SETTINGS, **options):
    rows = rank(language, settings, limit=0, **options).to_pylist()
    return [tuple(row[name] for name in columns) for row in rows]


def timeline(at, actor, name, stars, location=None, language="Go", **repository):
    """An event of 2012 to 2014."""
    owner, _, name = name.partition("/")
    profile = {"login": actor, "type": "User"} | ({"location": location} if location else {})
    told = {"name": name, "owner": owner, "watchers": stars, "language": language, "fork": False}
    return {
        "type": "WatchEvent",
        "created_at": f"{at}T12:00:00-08:00",
        "actor": actor,
        "actor_attributes": profile,
        "repository": told | repository,
        "payload": {"action": "started"},
    }


def account(login, id, type="User"):
    return {"login": login, "id": id, "type": type}


def repo_object(id, owner, name, stars, language="Go", fork=False):
    fields = {"stargazers_count": stars, "watchers": stars, "language": language, "fork": fork}
    return {"id": id, "name": name, "owner": owner, **fields}


def later(at, type, actor, repo_id, name, org=None, **payload):
    """An event of 2015 or later."""
    return {
        "id": str(next(_NUMBERS)),
        "type": type,
        "created_at": f"{at}T12:00:00Z",
        "actor": actor,
        "repo": {"id": repo_id, "name": name},
        "payload": payload,
    } | ({"org": org} if org else {})


def pull(at, author, base, number=1, merged=False, by=None, head=None):
    name = f"{base['owner']['login']}/{base['name']}"
    fields = {"number": number, "user": author, "merged": merged}
    fields |= {"base": {"repo": base}, "head": {"repo": head}}
    action = "closed" if merged else "opened"
    return later(
        at, "PullRequestEvent", by or author, base["id"], name, action=action, pull_request=fields
    )


def townsfolk():
    places = {
        "ada": "Cambridge, UK",
        "Bob": "Cambridge, MA",
        "cy": "cambridge massachusetts",
        "dee": "USA",
        "eve": "Earth",
        "fay": "München",
    }
    users = [
        {"id": id, "login": login, "location": text}
        for id, (login, text) in enumerate(places.items(), 1)
    ]
    imported(
        *users,
        {"id": 9, "login": "acme", "type": "Organization", "location": "Munich"},
        as_of="2020-01-01",
    )
    imported(
        repo("ada/one", 50),
        repo("Bob/one", 10),
        repo("Bob/two", 20),
        repo("Bob/three", 7, "C++"),
        repo("cy/one", 30),
        repo("dee/one", 40),
        repo("eve/one", 60),
        repo("fay/one", 1),
        repo("acme/one", 900),
        as_of="2020-01-01",
    )
