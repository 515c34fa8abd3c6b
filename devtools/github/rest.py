"""The REST endpoints. Each gives a body, and the query of the next page if there is one."""

import re

from devtools.github import shapes
from devtools.github.world import REF_EVENTS

ROUTES = {}
UNCHECKED = set()
"""Only the benchmark's peer calls these. They give a dump's records, which lack null fields."""
_FEED_DEPTH = 300


class Refusal(Exception):
    def __init__(self, status, message, **headers):
        self.status, self.message, self.headers = status, message, headers


class CutOff(Exception):
    """HTTP 200 with half of the answer. With `hang_up`, Content-Length promises all of it."""

    def __init__(self, hang_up=False):
        self.hang_up = hang_up


def _route(template, checked=True):
    def register(answer):
        pattern = re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", template)
        ROUTES[template] = re.compile(pattern), answer
        if not checked:
            UNCHECKED.add(template)
        return answer

    return register


def _paged(items, query):
    size, page = min(int(query.get("per_page", 30)), 100), int(query.get("page", 1))
    following = query | {"page": page + 1} if page * size < len(items) else None
    return items[(page - 1) * size : page * size], following


def _found(thing):
    if thing is None:
        raise Refusal(404, "Not Found")
    return thing


@_route("/repos/{owner}/{repo}")
def _repository(server, query, repo):
    return shapes.repository(repo, server.url), None


@_route("/repos/{owner}/{repo}/events")
def _events(server, query, repo):
    size = min(int(query.get("per_page", 30)), server.most_events_a_page)
    if (int(query.get("page", 1)) - 1) * size >= _FEED_DEPTH:
        raise Refusal(422, "In order to keep the API fast for everyone, pagination is limited")
    feed = server.feed_order(repo.events[-_FEED_DEPTH:])
    page, following = _paged(feed, query | {"per_page": size})
    return [shapes.event(event) for event in page if event["id"] not in repo.hidden], following


def ref_events_first(events):
    """The order of falling ids: an old push stands before the newest star."""
    return sorted(events, key=lambda event: event["type"] in REF_EVENTS)[::-1]


@_route("/versions")
def _versions(server, query):
    return server.api_versions, None


@_route("/repos/{owner}/{repo}/releases")
def _releases(server, query, repo):
    page, following = _paged(repo.releases[::-1], query)
    return list(map(shapes.release, page)), following


@_route("/repos/{owner}/{repo}/compare/{basehead}")
def _compare(server, query, repo, basehead):
    base, head = (repo.main if ref == "main" else ref for ref in basehead.split("..."))
    _found(repo.commits.get(base) and repo.commits.get(head))
    theirs, ours = repo.ancestry(base), repo.ancestry(head)
    if not (shared := set(theirs) & set(ours)):
        raise Refusal(404, f"No common ancestor between {base} and {head}.")
    ahead = [sha for sha in reversed(ours) if sha not in shared]
    page, following = _paged(ahead, query) if query else (ahead[-250:], None)
    behind = len(theirs) - len(shared)
    return shapes.comparison(repo, base, ours[len(ahead)], len(ahead), behind, page), following


@_route("/repos/{owner}/{repo}/commits")
def _commits(server, query, repo):
    _found(repo.commits.get(query["sha"]))
    page, following = _paged(repo.ancestry(query["sha"]), query)
    return [shapes.commit(repo, sha) for sha in page], following


@_route("/repos/{owner}/{repo}/pulls/{pull_number}")
def _pull(server, query, repo, pull_number):
    return shapes.pull(repo, _found(repo.items.get(int(pull_number), {}).get("pull"))), None


@_route("/user/{account_id}")
def _account(server, query, account_id):
    users = (user for user in server.world.users.values() if user.id == int(account_id))
    return shapes.profile(_found(next(users, None)), server.url), None


def _after_id(things, query, size):
    page = sorted((t for t in things if t.id > int(query.get("since", 0))), key=lambda t: t.id)[
        :size
    ]
    return page, query | {"since": page[-1].id} if page else None


@_route("/users")
def _users(server, query):
    page, following = _after_id(server.world.users.values(), query, int(query.get("per_page", 30)))
    return [shapes.account(user.brief) for user in page], following


@_route("/repositories")
def _repositories(server, query):
    page, following = _after_id(
        (r for r in server.world.repos.values() if not r.private), query, 100
    )
    return list(map(shapes.repository, page)), following


@_route("/users/{username}")
def _user(server, query, username):
    return shapes.profile(_found(server.world.users.get(username.lower())), server.url), None


@_route("/users/{username}/repos")
def _repos_of(server, query, username):
    page, following = _paged(server.world.owned_by(server.world.users[username.lower()]), query)
    return list(map(shapes.repository, page)), following


@_route("/repos/{owner}/{repo}/issues", checked=False)
def _issues(server, query, repo):
    page, following = _paged(list(repo.items.values()), query)
    issues = []
    for record in page:
        item, address = record[record["type"]], f"{server.url}/repos/{repo.full_name}"
        pull = {"url": f"{address}/pulls/{item['number']}", "merged_at": item.get("merged_at")}
        own = {"url": f"{address}/issues/{item['number']}", "closed_at": item.get("closed_at")}
        issues.append(item | own | ({"pull_request": pull} if record["type"] == "pull" else {}))
    return issues, following


@_route("/repos/{owner}/{repo}/issues/{issue_number}/timeline", checked=False)
def _timeline(server, query, repo, issue_number):
    return _paged(repo.items[int(issue_number)]["events"], query)


@_route("/repos/{owner}/{repo}/pulls/{pull_number}/comments", checked=False)
def _comments_on_code(server, query, repo, pull_number):
    return _paged(repo.items[int(pull_number)]["comments"], query)
