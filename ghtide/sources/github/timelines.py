"""Issues and pull requests with all that happened to them, fifty a request through GraphQL."""

import re
from collections.abc import Iterator, Sequence

from ghtide.sources.github.client import GitHub
from ghtide.sources.github.facts import (
    Comment,
    Head,
    History,
    Issue,
    IssueEvent,
    Place,
    usual_login,
)
from ghtide.sources.github.graphql import (
    Connection,
    Failed,
    Node,
    ask_each,
    failure_in,
    nodes_of,
    read_on,
    time_of,
    who,
)
from ghtide.sources.github.repos import field_of, is_allowed

A_REQUEST = 50
Wanted = tuple[str, int]
"""A repository and a number in it."""

# Left out are project boards, which need a token with a scope, and mentions in other issues, which
# may be private ones.
_OF_BOTH = """Assigned Closed CommentDeleted Connected ConvertedToDiscussion Demilestoned
Disconnected Labeled Locked MarkedAsDuplicate Mentioned Milestoned Pinned Referenced RenamedTitle
Reopened Subscribed Transferred Unassigned Unlabeled Unlocked UnmarkedAsDuplicate Unpinned
Unsubscribed"""
_OF_PULLS = """AddedToMergeQueue AutoMergeDisabled AutoMergeEnabled BaseRefChanged ConvertToDraft
HeadRefDeleted HeadRefForcePushed HeadRefRestored Merged ReadyForReview RemovedFromMergeQueue
ReviewDismissed ReviewRequested ReviewRequestRemoved"""
_REMARK = "fullDatabaseId body createdAt updatedAt author { ...Who }"
_REMARKS = {"IssueComment": "comment", "PullRequestReview": "review"}


def _in_snake_case(type: str) -> str:
    return re.sub(r"(?<!^)(?=[A-Z])", "_", type).lower()


def _as_in_rest(event: str) -> str:
    return "renamed" if event == "RenamedTitle" else _in_snake_case(event)


EVENTS = frozenset(map(_as_in_rest, f"{_OF_BOTH} {_OF_PULLS}".split()))


def _timeline(type: str, events: str, **remarks: str) -> tuple[Connection, str]:
    """The connection, and the fragment that it uses."""
    fields = {f"{name}Event": "id createdAt actor { ...Who }" for name in events.split()} | remarks
    for labelling in ("LabeledEvent", "UnlabeledEvent"):
        fields[labelling] += " label { name }"
    types = " ".join(_in_snake_case(name).upper() for name in fields)
    cases = " ".join(f"... on {name} {{ {asked} }}" for name, asked in fields.items())
    fragment = f"fragment {type}Entry on {type}TimelineItems {{ __typename {cases} }}"
    return Connection(type, "timelineItems", f"...{type}Entry", f"itemTypes: [{types}]"), fragment


_ISSUE_TIMELINE, _ISSUE_ENTRY = _timeline("Issue", _OF_BOTH, IssueComment=_REMARK)
_PULL_TIMELINE, _PULL_ENTRY = _timeline(
    "PullRequest",
    f"{_OF_BOTH} {_OF_PULLS}",
    IssueComment=_REMARK,
    PullRequestReview=f"{_REMARK} state submittedAt",
)
# A timeline lacks the reviews that only reply, so comments on code are reached by their threads.
_ON_CODE = Connection("PullRequestReviewThread", "comments", f"{_REMARK} state")
_THREADS = Connection("PullRequest", "reviewThreads", f"id {_ON_CODE.field(20)}")
_COMMON = """id title body createdAt updatedAt closed closedAt author { ...Who }
labels(first: 100) { nodes { name } }"""
_FRAGMENTS = f"""fragment Item on IssueOrPullRequest {{
    __typename
    ... on Issue {{ {_COMMON} stateReason {_ISSUE_TIMELINE.field(100)} }}
    ... on PullRequest {{
        {_COMMON} isDraft mergedAt {_PULL_TIMELINE.field(100)} {_THREADS.field(20)}
    }}
}} {_ISSUE_ENTRY} {_PULL_ENTRY}"""


def histories(
    github: GitHub, wanted: Sequence[Wanted]
) -> Iterator[list[tuple[Wanted, History | Failed]]]:
    """In batches. What is private is left out."""
    for batch in ask_each(github, wanted, _field, _FRAGMENTS, A_REQUEST):
        batch = [
            (w, repo) for w, repo in batch if not isinstance(repo, dict) or is_allowed(github, repo)
        ]
        _read_on(
            github, [repo["item"] for _, repo in batch if isinstance(repo, dict) and repo["item"]]
        )
        yield [(w, repo if isinstance(repo, Failed) else _history(repo, w)) for w, repo in batch]


def _field(wanted: Wanted) -> str:
    repo, number = wanted
    item = f"item: issueOrPullRequest(number: {number}) {{ ...Item }}"
    return f"{field_of(repo)} {{ databaseId nameWithOwner isPrivate {item} }}"


def _read_on(github: GitHub, items: list[Node]) -> None:
    pulls = [item for item in items if item["__typename"] == "PullRequest"]
    issues = [item for item in items if item["__typename"] == "Issue"]
    read_on(github, _ISSUE_TIMELINE, issues, _ISSUE_ENTRY)
    read_on(github, _PULL_TIMELINE, pulls, _PULL_ENTRY)
    read_on(github, _THREADS, pulls)
    read_on(github, _ON_CODE, [one for pull in pulls for one in nodes_of(pull["reviewThreads"])])


def _history(repository: Node | None, wanted: Wanted) -> History | Failed:
    name, number = wanted
    place: Place = name, None, number
    if repository:
        place = repository["nameWithOwner"], repository["databaseId"], number
    if not (repository and repository["item"]):
        return History(Issue(None, None, None, *place, gone=True), [], [])
    item = repository["item"]
    threads = nodes_of(item.get("reviewThreads"))
    if failure := failure_in(item, *threads):
        return failure
    events: list[IssueEvent] = []
    remarks = [
        (one, "review_comment") for thread in threads for one in nodes_of(thread["comments"])
    ]
    for entry in nodes_of(item["timelineItems"]):
        if type := _REMARKS.get(entry["__typename"]):
            remarks.append((entry, type))
        else:
            events.append(_event(entry, place, len(events)))
    # The token's owner also sees the reviews that they have yet to submit.
    comments = [
        _comment(one, place, type) for one, type in remarks if one.get("state") != "PENDING"
    ]
    return History(_issue(item, place, not repository["isPrivate"]), events, comments)


def _head(actor: Node | None, time: str, place: Place) -> Head:
    login, id = who(actor)
    return usual_login(login), id, time_of(time), *place


def _is_bot(actor: Node | None) -> bool | None:
    return actor["__typename"] == "Bot" if actor else None


def _issue(item: Node, place: Place, public: bool) -> Issue:
    return Issue(
        *_head(item["author"], item["createdAt"], place),
        is_pull_request=item["__typename"] == "PullRequest",
        title=item["title"],
        body=item["body"] or None,
        state="closed" if item["closed"] else "open",
        state_reason=(item.get("stateReason") or "").lower() or None,
        labels=[label["name"] for label in nodes_of(item["labels"])],
        is_draft=item.get("isDraft"),
        updated_at=time_of(item["updatedAt"]),
        closed_at=time_of(item["closedAt"]),
        merged_at=time_of(item.get("mergedAt")),
        actor_is_bot=_is_bot(item["author"]),
        public=public,
    )


def _event(entry: Node, place: Place, position: int) -> IssueEvent:
    name = _as_in_rest(entry["__typename"].removesuffix("Event"))
    label = (entry.get("label") or {}).get("name")
    head = _head(entry["actor"], entry["createdAt"], place)
    is_bot = _is_bot(entry["actor"])
    return IssueEvent(*head, entry["id"], name, label, position, actor_is_bot=is_bot)


def _comment(remark: Node, place: Place, type: str) -> Comment:
    return Comment(
        *_head(remark["author"], remark.get("submittedAt") or remark["createdAt"], place),
        str(remark["fullDatabaseId"]),
        type,
        remark["state"].lower() if type == "review" else None,
        remark["body"] or None,
        time_of(remark["updatedAt"]),
        actor_is_bot=_is_bot(remark["author"]),
    )
