"""Event types and their short names. The set is open: events of other types pass through."""

import re

from ghtide.errors import UsageError, nearest

# The first alias is the one that messages show.
ALIASES = {
    "PushEvent": ("push", "pushes"),
    "PullRequestEvent": ("pr", "prs", "pull", "pulls"),
    "IssuesEvent": ("issue",),
    "IssueCommentEvent": ("comment", "comments"),
    "ReleaseEvent": ("release", "releases"),
    "WatchEvent": ("star", "stars"),
    "ForkEvent": ("fork", "forks"),
    "CreateEvent": ("create",),
    "DeleteEvent": ("delete",),
    "PullRequestReviewEvent": ("review", "reviews"),
    "PullRequestReviewCommentEvent": ("review-comment",),
    "PullRequestReviewThreadEvent": ("review-thread",),
    "CommitCommentEvent": ("commit-comment",),
    "DiscussionEvent": ("discussion",),
    "GollumEvent": ("wiki",),
    "MemberEvent": ("member",),
    "PublicEvent": ("public",),
    "SponsorshipEvent": ("sponsorship",),
    "DownloadEvent": ("download",),
    "FollowEvent": ("follow",),
    "ForkApplyEvent": ("fork-apply",),
    "GistEvent": ("gist",),
    "TeamAddEvent": ("team-add",),
}
KNOWN_TYPES = tuple(ALIASES)
CLOUD_TYPES = ("PullRequestEvent", "IssuesEvent", "ReleaseEvent", "PushEvent")
"""What the cloud extractor keeps unless told otherwise."""
TYPE_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


def _fold(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower())


_BY_SPELLING = {
    _fold(spelling): type
    for type, aliases in ALIASES.items()
    for spelling in (type, type.removesuffix("Event"), *aliases)
}
_BY_LOWER_CASE = {type.lower(): type for type in ALIASES}


def spelled_as_usual(type: str) -> str:
    """An event's type in GitHub's own letter case, which a saved file may have changed."""
    return _BY_LOWER_CASE.get(type.strip().lower(), type)


def parse_type(text: str) -> str:
    """The type that a user means. An unknown one needs a leading `=`, so typos are caught."""
    if text.startswith("=") and TYPE_NAME.fullmatch(text[1:]):
        return text[1:]
    if type := _BY_SPELLING.get(_fold(text)):
        return type
    if near := nearest(_fold(text), _BY_SPELLING):
        type = _BY_SPELLING[near]
        advice = f"did you mean {type!r} (alias {ALIASES[type][0]!r})"
    else:
        advice = "did you mean one of " + ", ".join(names[0] for names in ALIASES.values())
    if text.endswith("Event") and TYPE_NAME.fullmatch(text):
        advice += f", or '={text}' for a type that is newer than ghtide"
    raise UsageError(f"unknown event type {text!r}; {advice}?")


def hook_name(type: str) -> str:
    """`PullRequestEvent` gives `_process_pull_request`."""
    if type == "IssuesEvent":
        return "_process_issue"
    return "_process" + re.sub(r"([A-Z])", r"_\1", type.removesuffix("Event")).lower()
