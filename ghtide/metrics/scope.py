"""Which items and people a count or a plugin sees."""

from collections.abc import Sequence

import msgspec

from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.sources.github.facts import usual_login


class Scope(msgspec.Struct, frozen=True, kw_only=True):
    no_issues: bool = False
    no_pull_requests: bool = False
    ignore_authors: Sequence[str] = ()
    """Their items are left out, and so is all that they did to other people's."""

    def __post_init__(self) -> None:
        if self.no_issues and self.no_pull_requests:
            raise UsageError("--no-issues and --no-pull-requests leave nothing; give at most one")

    def ignored(self) -> frozenset[str]:
        """The logins of `ignore_authors`, in lower case and as the history has them."""
        logins = Settings(exclude_actors=self.ignore_authors).filter().exclude_actors
        return frozenset((usual_login(login) or login).lower() for login in logins)

    def condition(self, *logins: str) -> str:
        """As SQL. `logins` name the columns that hold one."""
        kinds = {"is_pull": self.no_issues, "NOT is_pull": self.no_pull_requests}
        conditions = [condition for condition, chosen in kinds.items() if chosen]
        if ignored := sorted(self.ignored()):  # they hold no quotes, as `Filter` makes sure
            conditions += [f"lower(coalesce({login}, '')) NOT IN {ignored}" for login in logins]
        return " AND ".join(conditions) or "true"
