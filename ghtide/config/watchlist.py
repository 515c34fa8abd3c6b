"""Reads a watch-list from a text or CSV file."""

import re
from pathlib import Path

from ghtide.errors import UsageError
from ghtide.events.names import parse_repo
from ghtide.io.csv import DELIMITERS, Reader, Row, folded
from ghtide.io.files import user_path

# Column headings, the most telling first.
_FULL_NAMES = ("fullname", "namewithowner", "ownerrepo", "ownername", "slug", "htmlurl")
_URLS = ("url", "repourl", "repositoryurl", "githuburl", "github", "link")
_REPOS = ("repo", "repos", "repository", "repositories", "reponame", "repositoryname", "name")
_OWNERS = ("owner", "org", "organization", "organisation", "ownerlogin")
_HEADINGS = {*_FULL_NAMES, *_URLS, *_REPOS, *_OWNERS}

_COMMENT = re.compile(
    r"""(?P<quoted> (?<![^\n,;\t|]) [ ]* "[^"]*" )  # a cell, in which a # is text
      | (^|[^\S\n]) \# (?![,;\t]) .*                # a lone # is the heading of row numbers
      | ^sep=.$                                     # Excel's hint
    """,
    re.MULTILINE | re.VERBOSE,
)


def read_watchlist(path: str | Path) -> list[str]:
    """Reads one entry a line, or a table whose header names the column. `#` starts a comment."""
    try:
        rows = _rows(user_path(path).read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the watch-list {str(path)!r}: {error.strerror}") from None
    except UnicodeError:
        raise UsageError(f"the watch-list {str(path)!r} is not UTF-8 text; save it so") from None

    header = next((i for i, row in enumerate(rows[:10]) if _is_header(row.cells)), None)
    headings = [] if header is None else [folded(cell) for cell in rows[header].cells]
    entries = []
    for line, cells, problem in rows if header is None else rows[header + 1 :]:
        try:
            if problem:
                raise UsageError(problem)
            found = _under(headings, cells) if headings else _unlabelled(cells)
            entries += [entry if entry == "*" else parse_repo(entry) for entry in found]
        except UsageError as error:
            raise UsageError(f"{path}, line {line}: {error}") from None
    if not entries:
        raise UsageError(f"the watch-list {str(path)!r} is empty; add a line like owner/name")
    return entries


def _rows(text: str) -> list[Row]:
    text = _COMMENT.sub(r"\g<quoted>", "\n".join(text.splitlines()))
    lines = text.splitlines()
    delimiter = max(DELIMITERS, key=lambda mark: sum(mark in line for line in lines))
    rows = Reader([text.encode()], delimiter).rows()
    return [Row(line, [cell.strip() for cell in cells], error) for line, cells, error in rows]


def _is_header(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell]
    if len(filled) == 1 and folded(filled[0]) == "github":
        return False  # a real owner
    if any("/" in cell and folded(cell) not in _HEADINGS for cell in filled):
        return False
    return any(folded(cell) in _HEADINGS for cell in filled)


def _under(headings: list[str], cells: list[str]) -> list[str]:
    row = {heading: cell for heading, cell in zip(headings, cells, strict=False) if cell}
    if all(folded(cell) == heading for heading, cell in row.items()):
        return []  # the header again, where two tables were joined
    if len(row) > 1 and folded(cells[0]) in ("total", "totals", "sum"):
        return []
    full, url, repo, owner = (
        next((row[name] for name in names if name in row), "")
        for names in (_FULL_NAMES, _URLS, _REPOS, _OWNERS)
    )
    if "/" in full or "/" in repo:
        return [full if "/" in full else repo]
    if owner and repo:
        return [f"{owner}/{repo}"]
    if (
        not (full or url or owner)
        and len(headings) > 1
        and any(h.endswith("name") and h in _REPOS for h in row)
    ):
        raise UsageError(f"no column names the owner of {repo!r}; add one, or write owner/name")
    entry = url if "github.com" in url.lower() else full or repo or owner or url
    if not entry:
        raise UsageError("the row names no repository; fill it in or remove it")
    return [entry]


def _unlabelled(cells: list[str]) -> list[str]:
    """Without a header, a bare word beside other cells may be an owner, a name or a note."""
    filled = [cell for cell in cells if cell]
    if len(filled) > 1 and not all("/" in cell for cell in filled):
        raise UsageError(
            f"{', '.join(filled)!r} is ambiguous; write one entry a line, or add a header that "
            "names the columns, such as 'repo' or 'owner,repo'"
        )
    return filled
