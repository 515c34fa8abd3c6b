"""Checks of what the user wrote: the settings, the watch-list and the hooks."""

import sys
from contextlib import redirect_stdout, suppress
from pathlib import Path

from ghtide.cloud import within_limits
from ghtide.config import Settings
from ghtide.config.durations import parse_interval
from ghtide.errors import UsageError
from ghtide.events.filter import Filter
from ghtide.events.times import parse_time
from ghtide.events.types import CLOUD_TYPES, KNOWN_TYPES
from ghtide.pipeline.hooks import Hooks, load_processor
from ghtide.setup.doctor.findings import Verdict, check
from ghtide.wording import some

CORRECT_IT = "correct it in ghtide.toml, or in the variable or flag that sets it"
_DEPLOYED_HOOKS = Path("processor/process_messages.py")


@check("settings", CORRECT_IT, timed=False)
def values(settings: Settings) -> Verdict:
    """Loading checks each value's type. What it means is otherwise only checked on use."""
    settings.span()
    parse_interval(settings.interval)
    if settings.not_before is not None:
        parse_time(settings.not_before)
    if settings.places:
        from ghtide.rankings.places.geocoder import Geocoder

        Geocoder(settings.places)
    event_filter = settings.replace(repos=(), watchlist=None).filter()  # those have their own check
    return Verdict("ok", f"valid; from each repository, runs keep {event_filter.describe()}")


@check("watch-list", "write one owner or owner/name a line, in the file that is named", timed=False)
def watchlist(settings: Settings) -> Verdict:
    if repos := watched(settings):
        if settings.project_id:
            within_limits(Filter(repos=frozenset(repos)))
        return Verdict("ok", some(repos))
    if settings.watched():
        return Verdict("ok", "all of GitHub")
    unset = (
        "the extractor will not run without one" if settings.project_id else "runs keep them all"
    )
    return Verdict(
        "warning",
        f"no repositories are set, and {unset}",
        'set repos = ["my-org"] in ghtide.toml, or "*" if you mean all of GitHub',
    )


@check("hooks", "mend the file; 'ghtide init' in an empty folder writes a sound one", timed=False)
def hooks(settings: Settings) -> Verdict:
    deployed = _DEPLOYED_HOOKS if settings.project_id and _DEPLOYED_HOOKS.exists() else None
    if not (file := settings.hooks or deployed):
        return Verdict("skipped", "no hooks file is set")
    with redirect_stdout(sys.stderr):  # what the file prints is no part of the report
        loaded = Hooks(load_processor(file))
    event_filter = Filter()
    with suppress(UsageError):  # the checks above report it
        event_filter = settings.filter(CLOUD_TYPES if settings.project_id else ())
    if problem := next(loaded.unreachable(event_filter), None):
        detail, _, fix = problem.partition("; ")
        return Verdict("warning", detail, fix)
    handled = some(list(filter(loaded.handles, KNOWN_TYPES))) or "nothing yet"
    return Verdict("ok", f"{file} acts on {handled}")


def watched(settings: Settings) -> list[str]:
    """Empty for all of GitHub."""
    return sorted(Settings(repos=settings.repos, watchlist=settings.watchlist).filter().repos)
