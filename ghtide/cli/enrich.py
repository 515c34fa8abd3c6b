"""`ghtide enrich`."""

from argparse import Namespace

from ghtide.config import Settings
from ghtide.enrichment import jobs
from ghtide.enrichment.crawl import Crawl
from ghtide.errors import UsageError

_CRAWLS: dict[str | None, list[Crawl]] = {
    None: [],
    "users": ["users"],
    "repos": ["repos"],
    "all": ["users", "repos"],
}


def enrich(settings: Settings, arguments: Namespace) -> None:
    job, dry_run = arguments.job, arguments.dry_run
    for given, name, needed in (
        (arguments.from_dump is not None, "--from-dump", "history"),
        (arguments.logins, f"a login such as {''.join(arguments.logins[:1])!r}", "profiles"),
        (arguments.place, "--place", "profiles"),
        (arguments.crawl, "--crawl", "profiles"),
    ):
        if given and job != needed:
            raise UsageError(f"{name} is for 'ghtide enrich {needed}'")
    if job == "history":
        jobs.enrich_history(settings, arguments.from_dump, dry_run=dry_run)
    elif job == "profiles":
        places, crawl = arguments.place, _CRAWLS[arguments.crawl]
        jobs.enrich_profiles(
            settings, arguments.logins, places=places, crawl=crawl, dry_run=dry_run
        )
    else:
        call = {None: jobs.enrich, "commits": jobs.enrich_commits, "events": jobs.enrich_events}
        call[job](settings, dry_run=dry_run)
