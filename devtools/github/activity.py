"""Things that people do in a repository, and the events that GitHub has made of them since 2025-10.

Each method changes the repository, adds to its feed, and returns the event if there is one.
"""

from itertools import count

from devtools.github import shapes
from devtools.github.world import REF_EVENTS, ids

_ref_event_ids, _other_event_ids = count(12_000_000_000), count(9_000_000_000)


class Activity:
    def __init__(self, repo):
        self._repo = repo
        self._branches = {}

    def star(self, user, at):
        self._repo.stars += 1
        return self._emit("WatchEvent", user, at, action="started")

    def fork(self, user, at, fork, detached=False):
        """The event of a fork that was later `detached` from its parent names no repository."""
        fork.fork = not detached
        forkee = shapes.forkee(fork)
        event = self._emit("ForkEvent", user, at, action="forked", forkee=forkee)
        if detached:
            event["repo"] = {}
        return event

    def push(self, user, at, branch, *messages):
        """The push that makes a branch is a CreateEvent, which tells no commit."""
        repo = self._repo
        before = repo.main if branch == "main" else self._branches.get(branch)
        head = self._branches[branch] = repo.commit(before or repo.main, *messages)
        if branch == "main":
            repo.main = head
        if before is None:
            more = {"master_branch": "main", "description": None}
            return self._emit("CreateEvent", user, at, **_branch(branch), **more)
        refs = {"ref": f"refs/heads/{branch}", "head": head, "before": before}
        return self._emit("PushEvent", user, at, repository_id=repo.id, push_id=next(ids), **refs)

    def delete_branch(self, user, at, branch):
        del self._branches[branch]
        return self._emit("DeleteEvent", user, at, **_branch(branch))

    def release(self, user, at, tag):
        """Its new tag has no event."""
        release = shapes.release(self._repo.release(tag, user, at))
        return self._emit("ReleaseEvent", user, at, action="published", release=release)

    def open(self, user, at, number, pull=False, **fields):
        self._repo.open(number, user, at, pull, **fields)
        return self._emit_change("opened", user, at, number)

    def close(self, user, at, number):
        """A pull request's event bears the time of its opening. An issue's is dated rightly."""
        item = self._close(user, at, number)
        dated = item["created_at"] if self._is_pull(number) else at
        return self._emit_change("closed", user, dated, number)

    def merge(self, user, at, number):
        self._repo.happen(number, "merged", user, at)
        self._close(user, at, number)["merged_at"] = at
        return self._emit_change("merged", user, at, number)

    def label(self, user, at, number, name):
        labels = [*self._item(number)["labels"], {"name": name}]
        return self._relabel("labeled", user, at, number, name, labels)

    def unlabel(self, user, at, number, name):
        labels = [label for label in self._item(number)["labels"] if label["name"] != name]
        return self._relabel("unlabeled", user, at, number, name, labels)

    def comment(self, user, at, number, body):
        entry = self._repo.happen(number, "commented", user, at, body=body)
        comment = {name: entry[name] for name in ("id", "body", "created_at", "updated_at")}
        comment["user"] = shapes.account(user.brief)
        issue = shapes.issue(self._item(number), self._is_pull(number))
        return self._emit(
            "IssueCommentEvent", user, at, action="created", issue=issue, comment=comment
        )

    def _is_pull(self, number):
        return self._repo.items[number]["type"] == "pull"

    def _item(self, number):
        record = self._repo.items[number]
        return record[record["type"]]

    def _close(self, user, at, number):
        self._repo.happen(number, "closed", user, at)
        self._item(number).update(state="closed", closed_at=at)
        return self._item(number)

    def _relabel(self, action, user, at, number, name, labels):
        """The event's `label` is the last of the list, whichever one changed."""
        self._item(number)["labels"] = sorted(labels, key=lambda label: label["name"])
        self._repo.happen(number, action, user, at, label={"name": name})
        listed = list(map(shapes.label, self._item(number)["labels"]))
        last = listed[-1] if listed else None
        return self._emit_change(action, user, at, number, label=last, labels=listed)

    def _emit_change(self, action, user, at, number, **more):
        item = self._item(number)
        if self._is_pull(number):
            more |= {"number": number, "pull_request": shapes.thin_pull(self._repo, item)}
            return self._emit("PullRequestEvent", user, at, action=action, **more)
        issue = shapes.issue(item, is_pull=False)
        return self._emit("IssuesEvent", user, at, action=action, issue=issue, **more)

    def _emit(self, type, user, at, **payload):
        event = {
            "id": str(next(_ref_event_ids if type in REF_EVENTS else _other_event_ids)),
            "type": type,
            "actor": {"id": user.id, "login": user.login},
            "repo": {"id": self._repo.id, "name": self._repo.full_name},
            "payload": payload,
            "public": not self._repo.private,
            "created_at": at,
        }
        self._repo.events.append(event)
        return event


def _branch(name):
    full_ref = f"refs/heads/{name}"
    return {"ref": name, "ref_type": "branch", "full_ref": full_ref, "pusher_type": "user"}
