"""Writes a file that the user named, whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ghtide.errors import UsageError
from ghtide.scratch import draft_of


@contextmanager
def drafted(path: str | Path) -> Iterator[Path]:
    """Gives a path to write to, which takes the place of `path` if nothing is raised."""
    target = Path(path).expanduser()
    if target.is_dir() or not target.parent.is_dir():
        raise UsageError(f"cannot write {str(path)!r}; give a file in a folder that exists")
    if target.exists() and not target.is_file():  # a device or a pipe cannot be renamed over
        yield target
        return
    target = target.resolve()
    if not os.access(target.parent, os.W_OK):
        raise UsageError(
            f"cannot write {str(path)!r}; give a file in a folder that you may write to"
        )
    with draft_of(target) as draft:
        yield draft
