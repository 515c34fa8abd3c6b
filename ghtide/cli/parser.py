"""An argument parser that makes flags from the settings model."""

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn, Protocol

from ghtide.config import Settings
from ghtide.config.load import fields, load_settings
from ghtide.errors import UsageError, nearest

RANGE = ["start", "end"]
BOTS = ["bots", "not_bots"]
FILTER = ["types", "repos", "watchlist", "actors", "keywords"]
FILTER += ["exclude_types", "exclude_repos", "exclude_actors", "exclude_bots", *BOTS]
CLOUD = ["project_id", "firestore_database"]
BIGQUERY = ["bigquery_read", "bigquery_dataset", "max_query_gb"]
FORMATS = ["table", "json", "jsonl", "csv"]


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one sentence, with the flags that would be valid."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}; see '{self.prog} --help'")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, extra = super().parse_known_args(args, namespace)
        if extra:
            flags = [flag for flag in self._option_string_actions if flag.startswith("--")]
            near = nearest(extra[0].partition("=")[0], flags)
            advice = f"did you mean {near}?" if near else f"it takes {', '.join(flags)}"
            raise UsageError(f"'{self.prog}' does not take {extra[0]!r}; {advice}")
        return parsed, extra

    def settings(self, names: Sequence[str]) -> None:
        self.add_argument("--config", metavar="FILE", help="settings (default: ghtide.toml)")
        self.flags(names)

    def flags(self, names: Sequence[str]) -> None:
        for field in map(fields().__getitem__, names):
            flag, metavar, help, _ = field.option
            if field.default is False:
                self.add_argument(
                    flag, dest=field.name, action="store_true", default=None, help=help
                )
            elif field.repeatable:
                help += " (repeatable)"
                self.add_argument(
                    flag, dest=field.name, action="append", metavar=metavar, help=help
                )
            else:
                help += f" (default: {field.default})" if field.default else ""
                self.add_argument(flag, dest=field.name, metavar=metavar, help=help)

    def switch(self, flag: str, help: str) -> None:
        self.add_argument(flag, action="store_true", help=help)

    def formats(self) -> None:
        self.add_argument("--format", choices=FORMATS, type=str.lower, default="table")


class AddCommand(Protocol):
    def __call__(
        self, name: str, handler: str, help: str, settings: Sequence[str] = ()
    ) -> Parser: ...


def flags_in(parsed: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in vars(parsed).items() if name in fields()}


def settings_of(parsed: argparse.Namespace) -> Settings:
    return load_settings(getattr(parsed, "config", None), **flags_in(parsed))
