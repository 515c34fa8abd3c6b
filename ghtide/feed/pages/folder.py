"""A feed's folder. Its files change atomically, and only those that ghtide wrote ever change."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
from filelock import FileLock, Timeout

from ghtide.errors import GhtideError, UsageError
from ghtide.io.files import user_path

T = TypeVar("T")

SIGNATURE = "Written by ghtide."
"""The text at the top of each file that ghtide wrote, and so may change."""
ROOT = "root.ttl"
STATE = ".ghtide"
_STATE_SUFFIXES = (".json", ".jsonl")


class DamagedFeedError(GhtideError):
    """A file of the feed is missing or was changed by something else."""


def is_ours(root: Path, name: str) -> bool:
    """Whether ghtide wrote the file that has this path within a feed's folder."""
    parent, _, leaf = name.rpartition("/")
    if parent:
        return parent == STATE and leaf.endswith(_STATE_SUFFIXES)
    path = os.path.join(root, name)
    if not name.endswith((".ttl", ".trig", ".xml", ".html")) or os.path.islink(path):
        return False
    try:
        with open(path, "rb") as file:
            return SIGNATURE.encode() in file.read(100)
    except (FileNotFoundError, IsADirectoryError):
        return False


@contextmanager
def open_folder(path: str | Path) -> Iterator["Folder"]:
    """Locks a feed's folder, creating it if need be. Uncommitted changes are dropped on exit."""
    root = user_path(path)
    if not str(path) or "://" in str(path):
        raise UsageError(f"{str(path)!r} is not a folder; give the one to write the pages in")
    is_new, lock_file = not os.path.exists(root), root / STATE / "lock"
    try:
        lock_file.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(lock_file, blocking=False).acquire()
    except Timeout:
        raise GhtideError(f"another ghtide is writing in {root}; wait for it") from None
    except OSError as error:
        raise UsageError(f"cannot make the folder {str(path)!r}: {error.strerror}") from None
    with lock:
        folder = Folder(root)
        folder.recover()
        try:
            yield folder
        finally:
            folder.recover()
            with suppress(OSError):  # the folders go only if nothing was ever stored
                lock_file.unlink()
                lock_file.parent.rmdir()
                if is_new:
                    root.rmdir()


class Folder:
    """Changes are staged in `draft`. Renaming that to `ready` commits them; then they move in."""

    def __init__(self, root: Path, may_replace: Callable[[Path], bool] = lambda _: False) -> None:
        """`may_replace` says which files may be overwritten although ghtide did not write them."""
        self.root = root
        self._may_replace = may_replace
        self._draft, self._ready = root / STATE / "draft", root / STATE / "ready"

    def read(self, name: str) -> str | None:
        """A file's text with uncommitted changes, or `None` unless ghtide wrote it."""
        draft = os.path.join(self._draft, name)
        if os.path.exists(draft):
            return _read_text(draft)
        path = os.path.join(self.root, name)
        return _read_text(path) if os.path.exists(path) and is_ours(self.root, name) else None

    def is_free(self, name: str) -> bool:
        """Whether a file of this name may be written."""
        return (
            not os.path.lexists(os.path.join(self.root, name))
            or is_ours(self.root, name)
            or self._may_replace(self.root / name)
        )

    def draft_of(self, name: str) -> str:
        """The path at which to write a file's next version."""
        if not self.is_free(name):
            raise UsageError(
                f"{self.root / name} is in the way, and ghtide did not write it; "
                "move it, or give another folder"
            )
        if not os.path.isdir(self._draft):
            (self._draft / STATE).mkdir(parents=True)
        return os.path.join(self._draft, name)

    def write(self, name: str, text: str) -> None:
        """Stages a file for the next commit, if its text has changed."""
        if self.read(name) != text:
            self.draft(name, text)

    def draft(self, name: str, text: str) -> None:
        """Stages a file for the next commit without comparing it with the current one."""
        with open(self.draft_of(name), "wb") as file:
            file.write(text.encode())

    def load(self, name: str, type: type[T]) -> T | None:
        """Decodes one of the folder's JSON state files, if it exists."""
        try:
            text = self.read(f"{STATE}/{name}.json")
            return None if text is None else msgspec.json.decode(text, type=type)
        except msgspec.DecodeError as error:
            raise self.damage(f"{STATE}/{name}.json", error) from None

    def require(self, name: str, type: type[T]) -> T:
        """Decodes a JSON state file that must exist."""
        state = self.load(name, type)
        if state is None:
            raise self.damage(f"{STATE}/{name}.json", "it is missing")
        return state

    def store(self, name: str, state: object) -> None:
        """Stages a JSON state file for the next commit."""
        text = msgspec.json.format(msgspec.json.encode(state), indent=1).decode()
        self.write(f"{STATE}/{name}.json", text + "\n")

    def damage(self, name: str, cause: object) -> DamagedFeedError:
        """The error to raise for a damaged file."""
        return DamagedFeedError(
            f"{self.root / name} is damaged ({cause}); restore it, or start in an empty folder"
        )

    def page_names(self) -> Iterator[str]:
        """The names of the committed pages, and of any other RDF files."""
        with os.scandir(self.root) as entries:
            yield from (entry.name for entry in entries if entry.name.endswith((".ttl", ".trig")))

    def has_changes(self) -> bool:
        """Whether any file is staged."""
        return self._draft.exists()

    def commit(self) -> None:
        """Puts all staged files in place."""
        if self.has_changes():
            self._draft.rename(self._ready)
            self.recover()

    def recover(self) -> None:
        """Finishes a commit that was interrupted, and drops what was never committed."""
        if self._ready.exists():
            names = [name for name in os.listdir(self._ready) if name != STATE]
            # New pages go first, so that a reader never meets a link to one that is not there.
            names.sort(key=lambda name: (name == ROOT, os.path.exists(self.root / name)))
            names += [f"{STATE}/{path.name}" for path in self._ready.glob(f"{STATE}/*")]
            for name in names:
                os.replace(os.path.join(self._ready, name), os.path.join(self.root, name))
            shutil.rmtree(self._ready)
        shutil.rmtree(self._draft, ignore_errors=True)


def _read_text(path: str) -> str:
    with open(path, encoding="utf-8", errors="replace") as file:
        return file.read()
