"""Gives events back what GitHub took out of them, for keywords and hooks to see."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ghtide.errors import GhtideError
from ghtide.events.emails import scrub
from ghtide.events.event import Event
from ghtide.events.filter import Filter
from ghtide.events.times import iso, now
from ghtide.sources.github.client import GitHub
from ghtide.sources.github.commits import Commits, Pushed
from ghtide.sources.github.failures import GoneError, PrivateError
from ghtide.sources.github.repos import RepoInfoCache, path_of

_OF_PULL = ("title", "body", "user", "labels", "draft", "html_url", "created_at")
_OF_CLOSING = ("merged", "merged_at", "closed_at")
"""The API tells how things are now, which for these says nothing about an earlier event."""


class Enricher:
    """It never raises. An event that it cannot help has `enriched` false."""

    def __init__(self, github: GitHub, keep_emails: bool) -> None:
        self.github, self.repo_infos = github, RepoInfoCache(github)
        self.commits = Commits(github, self.repo_infos, keep_emails)
        self.failure: GhtideError | None = None
        """The latest that asking again may mend."""

    def helps(self, event: Event) -> bool:
        return event.lacks_commits or event.type == "PullRequestEvent"

    def complete(self, event: Event) -> Event:
        if event.lacks_commits:
            return self.with_commits(event, self.pushed(event))
        return self._with_pull_request(event) if event.type == "PullRequestEvent" else event

    def complete_if_wanted(self, event: Event, event_filter: Filter) -> Event | None:
        """`complete`, or `None` for a push whose commits turn out to hold none of the keywords."""
        if not event.lacks_commits or event_filter.finds_keyword(event):
            return self.complete(event)
        pushed = self.pushed(event)
        completed = self.with_commits(event, pushed)
        is_ruled_out = pushed and completed.enriched and not pushed.holds_any(event_filter.keywords)
        return None if is_ruled_out else completed

    def pushed(self, push: Event) -> Pushed | None:
        """`None` if it is worth asking again later."""
        try:
            return self.commits.of(push)
        except PrivateError:
            return Pushed(push.commits or [], "gone")  # as far as the public can tell
        except GhtideError as error:
            self.failure = error
            return None

    def with_commits(self, push: Event, pushed: Pushed | None) -> Event:
        if pushed is None or pushed.outcome == "gone":
            return replace(push, enriched=False)
        whole = pushed.outcome == "enriched"
        payload = {name: value for name, value in push.payload.items() if name != "shas"}
        payload["commits"] = pushed.commits
        if whole:
            payload["size"] = len(pushed.commits)
        return self._with_payload(push, payload, whole)

    def _with_pull_request(self, event: Event) -> Event:
        payload = event.payload
        told = payload.get("pull_request")
        if not isinstance(told, dict) or "title" in told or type(told.get("number")) is not int:
            return event
        try:
            path = path_of(self.repo_infos.of(event.repo or "").full_name)
            pull = self.github.get(f"{path}/pulls/{told['number']}", dict[str, Any])
        except GhtideError as error:
            if not isinstance(error, GoneError | PrivateError):
                self.failure = error
            return replace(event, enriched=False)
        names = _OF_PULL + (_OF_CLOSING if event.action in ("closed", "merged") else ())
        told |= scrub({name: pull[name] for name in names if name in pull})
        return self._with_payload(event, payload, True)

    def _with_payload(self, event: Event, payload: dict[str, Any], whole: bool) -> Event:
        payload["enriched"] = {"source": self.github.url, "seen_at": iso(now())}
        return replace(event, payload_json=msgspec.json.encode(payload), enriched=whole)
