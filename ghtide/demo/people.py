"""Made-up profiles and repositories, so that the demo has someone to rank."""

from datetime import datetime
from pathlib import Path
from random import Random
from typing import Any

import pyarrow as pa

from ghtide.config import Settings
from ghtide.rankings.importing import add_facts
from ghtide.rankings.importing.columns import Kind
from ghtide.stores.lake.table import Lake

_DEVELOPERS = 119  # those of the made-up hours
_ORGANISATIONS = {"harbor": "Rotterdam", "reef": "Sydney", "lagoon": "Lagos", "delta": "Cairo"}
_PROJECTS = {
    "core": "Python",
    "docs": "JavaScript",
    "cli": "Go",
    "web": "JavaScript",
    "infra": "Go",
}
_LANGUAGES = {"JavaScript": 9, "Python": 8, "Go": 4, "Rust": 3, "Ruby": 2, "C++": 2}
_LOCATIONS = (
    "SF Bay Area",
    "San Francisco, CA",
    "Berlin",
    "Berlin, Deutschland",
    "München",
    "北京",
    "Cambridge, UK",
    "Cambridge, MA",
    "São Paulo - SP",
    "Bangalore, India",
    "Portland, ME",
    "Canada",
    "Earth",
    "",
)


def add_people(store: str | Path, source: str, seen_at: datetime) -> None:
    """Adds the facts that the lake does not have yet."""
    settings = Settings(store=store)
    facts: dict[Kind, list[dict[str, Any]]] = {"users": _users(), "repos": _repos()}
    for kind, rows in facts.items():
        if not Lake.open(store).snapshot.files(kind):
            add_facts(settings, kind, [pa.Table.from_pylist(rows)], source, seen_at)


def _users() -> list[dict[str, Any]]:
    random = Random(1)
    people = [
        (f"demo-dev-{n}", random.choice(_LOCATIONS), False) for n in range(1, _DEVELOPERS + 1)
    ]
    teams = [(f"demo-{name}", city, True) for name, city in _ORGANISATIONS.items()]
    names = ("actor", "location", "is_organisation")
    return [dict(zip(names, row, strict=True)) for row in people + teams]


def _repos() -> list[dict[str, Any]]:
    random = Random(2)
    repos = [
        (f"demo-{owner}", name, language, random.randint(200, 9000))
        for owner in _ORGANISATIONS
        for name, language in _PROJECTS.items()
    ]
    for number in range(600):
        owner = f"demo-dev-{random.randint(1, _DEVELOPERS)}"
        [language] = random.choices(list(_LANGUAGES), list(_LANGUAGES.values()))
        repos.append((owner, f"project-{number}", language, int(8 * random.paretovariate(1)) - 8))
    return [
        {"actor": owner, "repo": f"{owner}/{name}", "language": language, "stars": stars}
        for owner, name, language, stars in repos
    ]
