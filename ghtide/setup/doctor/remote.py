"""Checks of what a run reads and writes: the lake, the source, GitHub's API and a cluster."""

import os
from contextlib import closing, suppress
from pathlib import Path

from ghtide.config import FIRESTORE, Settings
from ghtide.config.model import SITE_NAMES
from ghtide.errors import TransientError, UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import HOUR
from ghtide.pipeline.sites import choose_sites
from ghtide.query.status import status
from ghtide.setup.doctor.findings import Verdict, check
from ghtide.setup.doctor.local import watched
from ghtide.sources.download import download
from ghtide.sources.failures import NotFoundError
from ghtide.sources.github import TOKEN_VARIABLE, has_token
from ghtide.sources.github.client import GitHub
from ghtide.sources.github.graphql import ask_each, literal
from ghtide.sources.github.limits import Limits
from ghtide.sources.github.repos import field_of
from ghtide.sources.hours import archive_hours, latest_hour
from ghtide.sources.units import Unit, event_files, is_url, linked_unit
from ghtide.stores.lake.root import lake_root
from ghtide.stores.lake.table import Lake
from ghtide.wording import counted, size, some

_GO_ONLINE = "add --online to try it"
_GIVE_A_SOURCE = "set source to a URL, a folder or file of events, 'bigquery' or 'firestore'"
_MOST_LOOKED_UP = 100
"""Entries of the watch-list, which then cost one request."""


@check("lake", "check the store's name and your access to it; 'ghtide verify' examines a lake")
def lake(settings: Settings) -> Verdict:
    store = str(settings.store)
    if store == FIRESTORE:
        return Verdict("skipped", "the store is Firestore")
    found, root = Lake.find(store), lake_root(store)
    if not (root.is_remote or _is_writable(root.home)):
        return Verdict("failed", f"{store} is read-only", "set store to a folder of your own")
    if not found:
        return Verdict("ok", f"there is none in {store} yet, and the first run makes it")
    states = status(Settings(store=store))["state"].to_pylist()
    if failed := states.count("failed"):
        return Verdict(
            "warning",
            f"{failed:,} of the {len(states):,} hours and files in {store} failed",
            "'ghtide status' says why, and running again retries them",
        )
    events = sum(file.rows for file in found.snapshot.files("events"))
    return Verdict("ok", f"{store} holds {counted(events, 'event')}")


def _is_writable(folder: Path) -> bool:
    return os.access(next(path for path in (folder, *folder.parents) if path.exists()), os.W_OK)


@check("source", "check the source's name, the network and HTTPS_PROXY")
def source(settings: Settings, online: bool) -> Verdict:
    event_filter, start, end = Filter(), None, None
    with suppress(UsageError):  # the check of the settings reports it
        event_filter, (start, end) = settings.filter(), settings.span()
    sites = choose_sites(settings, event_filter)
    name = sites.location
    if name in ("bigquery", FIRESTORE):
        return Verdict("ok", f"{name}, in the project {settings.project()}")
    if not is_url(name):
        return _on_disk(Path(name).expanduser())
    # The newest hour is often late, which is no fault of the settings.
    hour = archive_hours(start, end)[0] if start else latest_hour() - HOUR
    linked = linked_unit(name)
    unit = linked or sites.units([hour])[0]
    if settings.source in (None, *SITE_NAMES) and not online:
        site = "the mirror" if sites.is_mirror(unit.source) else "GH Archive"
        detail = f"it is {site}, with about {size(unit.size)} an hour, which was not asked"
        return Verdict("skipped", detail, _GO_ONLINE)
    if unit.fallback is None:
        return _site(unit, linked is not None)
    try:
        return _site(unit, False)
    except TransientError as error:
        served = _site(unit.fallback, False).detail
        fix = "runs fall back on GH Archive, which misses most events; a token makes up for that"
        return Verdict("warning", f"the mirror fails ({error}); {served}", fix)


def _site(unit: Unit, linked: bool) -> Verdict:
    try:
        next(download(unit.location or unit.source), None)
    except NotFoundError:
        fix = "correct the URL" if linked else "correct the URL, unless only that hour is missing"
        return Verdict("failed" if linked else "warning", f"{unit.source} has no {unit.name}", fix)
    return Verdict("ok", f"{unit.source} serves {unit.name}")


def _on_disk(path: Path) -> Verdict:
    if not os.access(path, os.R_OK):
        return Verdict("failed", f"{path} does not exist or cannot be read", _GIVE_A_SOURCE)
    if not (files := event_files(path)[0] if path.is_dir() else [path]):
        return Verdict("failed", f"{path} holds no file of events", _GIVE_A_SOURCE)
    return Verdict("ok", f"{counted(len(files), 'file')} at {path}")


@check(TOKEN_VARIABLE, "check github_api_url, the network and HTTPS_PROXY")
def github(settings: Settings, online: bool) -> Verdict:
    if not (has_token() or settings.enrich_first):
        return Verdict(
            "skipped",
            "it is not set, so what the archive misses stays missing",
            f"export {TOKEN_VARIABLE}=$(gh auth token), or any token; it needs no permissions",
        )
    with closing(GitHub(settings.github_api_url, Limits(None, False, longest_pause=1))) as api:
        if settings.github_api_url == Settings().github_api_url and not online:
            return Verdict("skipped", "it is set, and GitHub was not asked", _GO_ONLINE)
        entries = []
        with suppress(UsageError):  # the watch-list's own check reports it
            entries = watched(settings)[:_MOST_LOOKED_UP]
        # With no watch-list, any question will try the token.
        answers = next(ask_each(api, entries or ["ghost"], _field, "", _MOST_LOOKED_UP))
    if unknown := [entry for entry, found in answers if found is None and entries]:
        return Verdict(
            "warning",
            f"{api.url} accepts it, but knows no {some(unknown)}",
            "correct the watch-list, unless these were deleted or are private",
        )
    return Verdict("ok", f"{api.url} accepts it")


def _field(entry: str) -> str:
    field = field_of(entry) if "/" in entry else f"repositoryOwner(login: {literal(entry)})"
    return f"{field} {{ __typename }}"


@check("cluster", "check the scheduler's address, or start one with 'dask scheduler'")
def cluster(settings: Settings) -> Verdict:
    if not (address := settings.scheduler):
        return Verdict("skipped", "no scheduler is set")
    from ghtide.pipeline.cluster import connected, threads_of

    with connected(address) as client:
        if threads := threads_of(client):
            return Verdict("ok", f"{address} has {counted(threads, 'thread')}")
    return Verdict("warning", f"{address} has no worker", f"start some: dask worker {address}")
