"""The one definition of a bot, for filters, metrics, rankings and reports."""

import re
from typing import Literal

import msgspec

from ghtide.errors import UsageError
from ghtide.events.names import LOGIN

BOT_SUFFIX = "[bot]"

# Machine accounts that are of type `User`, or apps whose login some routes give without the suffix.
_SERVICE_ACCOUNTS = """
    actions-user allcontributors amplabjenkins ansibot ansibullbot asfbot asfgit bors brewtestbot
    claassistant cockroach-teamcity codecov codecov-commenter codecov-io copilot
    copilot-pull-request-reviewer copilot-swe-agent coveralls cursoragent dependabot
    dependabot-preview dnfclas drahtbot elasticmachine elasticsearchmachine flinkbot github-actions
    gitter-badger googlebot gopherbot grahamcofborg greenkeeper hadoop-yetus homu houndci imgbotapp
    kibanamachine llvmbot meeseeksmachine mergify miss-islington msftclas pytorchbot
    pytorchmergebot r-ryantm renovate rfcbot rust-highfive rust-log-analyzer rust-timer rustbot
    scala-steward sparkqa tensorflowbutler tensorflower-gardener the-knights-who-say-ni travisbot
    web-flow weblate
""".split()  # noqa: SIM905

# A separator must set the word off, so that `abbot` is a person. Python, DuckDB and BigQuery all
# read this pattern, so it has no backslash and no capturing group.
_NAME_PATTERN = (
    "(?:^|[-_])(?:ro)?bot[-_]|[-_](?:(?:ro)?bot[0-9]*|ci|automation)$"
    f"|^(?:{'|'.join(_SERVICE_ACCOUNTS)})$"
)
_has_bot_name = re.compile(_NAME_PATTERN).search


class Bots(msgspec.Struct, frozen=True):
    """Tells bots from people. The user's lists, in lower case, overrule everything else."""

    also: frozenset[str] = frozenset()
    never: frozenset[str] = frozenset()
    version: Literal[1, 2] = 2
    """Ledgers record it, so it rises when the names above change. Version 1 is the suffix alone."""

    def __post_init__(self) -> None:
        for login in self.also | self.never:  # they become SQL text
            if not LOGIN.fullmatch(login):
                raise UsageError(f"{login!r} is not a GitHub login in lower case")
        if both := self.also & self.never:
            raise UsageError(f"{min(both)!r} is given as both --bot and --not-bot; keep one")

    def includes(self, login: str | None, typed: bool | None = None) -> bool:
        """Whether the account is a bot. `typed` says that GitHub gave its type as `Bot`."""
        login = (login or "").lower()
        if login in self.never:
            return False
        if typed or login in self.also or login.endswith(BOT_SUFFIX):
            return True
        return self.version > 1 and _has_bot_name(login) is not None

    def condition(self, login: str, typed: str | None = None) -> str:
        """`includes` as SQL for DuckDB and BigQuery, over two SQL expressions. It is never NULL."""
        login = f"LOWER(COALESCE({login}, ''))"
        reasons = [f"{login} LIKE '%{BOT_SUFFIX}'"]
        if typed:
            reasons.append(f"COALESCE({typed}, false)")
        if self.also:
            reasons.append(f"{login} IN {_literals(self.also)}")
        if self.version > 1:
            reasons.append(f"COALESCE(REGEXP_EXTRACT({login}, '{_NAME_PATTERN}'), '') <> ''")
        is_bot = f"({' OR '.join(reasons)})"
        return f"({is_bot} AND {login} NOT IN {_literals(self.never)})" if self.never else is_bot


def _literals(logins: frozenset[str]) -> str:
    return f"({', '.join(sorted(map(repr, logins)))})"
