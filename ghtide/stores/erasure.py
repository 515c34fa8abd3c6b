"""What `forget` removed from a store."""

from collections.abc import Mapping

_PLURALS = {
    "event": "events",
    "commit": "commits",
    "profile": "profiles",
    "repository": "repositories",
    "issue": "issues",
    "pull request": "pull requests",
    "issue event": "issue events",
    "comment": "comments",
    "bad record": "bad records",
    "dead letter": "dead letters",
    "part of an unprocessed message": "parts of unprocessed messages",
    "mention in the ledger": "mentions in the ledger",
}


class Erasure(int):
    """The number of events that were removed, with an account of everything else."""

    removed: dict[str, int]
    """How many of each kind, such as `{"events": 2, "profiles": 1}`. Kinds with none are absent."""
    forgotten_before: bool

    @classmethod
    def of(cls, counts: Mapping[str, int], forgotten_before: bool) -> "Erasure":
        """Makes an erasure from counts by kind, each named in the singular."""
        erasure = cls(counts.get("event", 0))
        erasure.removed = {many: counts[one] for one, many in _PLURALS.items() if counts.get(one)}
        erasure.forgotten_before = forgotten_before
        return erasure

    def describe(self, login: str) -> str:
        """Says what was removed, or that nothing was stored."""
        if self.removed:
            counts = [
                f"{self.removed[many]:,} {one if self.removed[many] == 1 else many}"
                for one, many in _PLURALS.items()
                if many in self.removed
            ]
            return f"removed {', '.join(counts)}; later runs keep that person out"
        if self.forgotten_before:
            return f"{login!r} was already forgotten, and nothing is stored under that login"
        return (
            f"nothing was stored under the login {login!r}, so nothing was removed; check its "
            "spelling and --store. Later runs keep that login out all the same"
        )
