"""Writes `ghtide.toml` from the settings model, so that no setting can be missing from it."""

import json
from collections.abc import Iterator
from textwrap import wrap

from ghtide.config import Settings
from ghtide.config.load import Field, fields

_HEAD = """\
# ghtide's settings. To use one, remove its "# "; 'ghtide doctor' checks the result.
# Flags beat environment variables, which beat this file. Paths are relative to it.
# Commit it, and keep secrets out of it: GitHub's token goes in GITHUB_TOKEN.
"""

# By the first setting of each.
_SECTIONS = {
    "store": "Where events come from, and where they go",
    "types": "What to keep. With nothing set, that is all of GitHub.",
    "keep_emails": "Runs",
    "github_api_url": "GitHub's API",
    "host": "The server, and its miner",
    "project_id": "The cloud pipeline",
}

# For the settings that have no default to show.
_EXAMPLES = {
    "source": "mirror",
    "start": "2026-01-01",
    "end": "2026-02-01",
    "types": ["pr", "issue", "release", "push"],
    "repos": ["my-org", "owner/name"],
    "watchlist": "watchlist.txt",
    "actors": ["octocat"],
    "keywords": ["CVE-"],
    "exclude_types": ["star"],
    "exclude_repos": ["my-org/sandbox"],
    "exclude_actors": ["my-robot"],
    "bots": ["my-release-account"],
    "not_bots": ["mr-robot"],
    "hooks": "hooks.py",
    "workers": 4,
    "scheduler": "tcp://scheduler.example:8786",
    "max_events": 1_000_000,
    "max_age_days": 365,
    "max_requests": 1000,
    "public_pages": ["search"],
    "not_before": "2026-01-01",
    "places": "places.csv",
    "project_id": "my-project",
    "retention_days": 30,
    "time_budget": 300,
    "idle_timeout": 10,
    "retry_timeout": 30,
    "check_timeout": 10,
}

_UNITS: dict[str | None, str] = {"GB": ", in GB", "USD": ", in dollars", "SECONDS": ", in seconds"}
_NOTES = {
    "types": "With none, a run keeps every type, and the cloud keeps these four.",
    "repos": "All of GitHub, '*', costs up to $300 a month in the cloud.",
    "keywords": "From 2025-10-07 this needs enrich_first.",
    "monthly_budget": "Nothing is lost: it catches up afterwards.",
    "firestore_database": "Only '(default)' has a free tier.",
}


def config_text(settings: Settings) -> str:
    """Each setting with its meaning. Those that `settings` leaves alone are commented out."""
    entries = (_entry(field, getattr(settings, field.name)) for field in fields().values())
    return _HEAD + "".join(f"{line}\n" for entry in entries for line in entry)


def toml_value(value: object) -> str:
    """For texts, numbers and lists of them, JSON is TOML but for one character."""
    return json.dumps(value, ensure_ascii=False, default=str).replace("\x7f", r"\u007f")


def _entry(field: Field, value: object) -> Iterator[str]:
    if field.name in _SECTIONS:
        yield f"\n# --- {_SECTIONS[field.name]} ---"
    help, metavar = field.option.help, field.option.metavar
    summary, bracket, default = help.partition(" (default: ")
    summary = f"{summary[0].upper()}{summary[1:]}{_UNITS.get(metavar, '')}"
    meaning = f"{summary}{bracket}{default}. {_NOTES.get(field.name, '')}"
    yield ""
    yield from wrap(meaning, 100, initial_indent="# ", subsequent_indent="# ")
    if value != field.default:
        yield f"{field.key} = {toml_value(value)}"
    else:
        yield f"# {field.key} = {toml_value(_example(field))}"


def _example(field: Field) -> object:
    return True if field.default is False else _EXAMPLES.get(field.name, field.default)
