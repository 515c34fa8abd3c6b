"""The checkout. Only the feed's own files are committed, whatever else is changed or staged."""

import os
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ghtide.errors import GhtideError, UsageError
from ghtide.feed.pages.folder import is_ours
from ghtide.scratch import scratch_folder

_REMOTE = "origin"
# Looking for deltas among new pages takes most of a push's time, and saves a sixth of its size.
_QUICKLY = ("-c", "pack.window=0", "-c", "pack.compression=1")


class GitError(GhtideError):
    pass


class Checkout:
    def __init__(self, name: str, email: str) -> None:
        self.root, self._environment = Path.cwd(), dict(os.environ, GIT_LITERAL_PATHSPECS="1")
        for role in ("AUTHOR", "COMMITTER"):
            self._environment |= {f"GIT_{role}_NAME": name, f"GIT_{role}_EMAIL": email}
        try:
            self.root = Path(self._git("rev-parse", "--show-toplevel")).resolve()
            self._ref = self._git("symbolic-ref", "HEAD")
            self._git("remote", "get-url", _REMOTE)
        except GitError as error:
            raise UsageError(
                f"this must run in the checkout of a branch with the remote {_REMOTE!r} ({error})"
            ) from None
        self.branch = self._ref.removeprefix("refs/heads/")

    def fetch(self) -> str | None:
        """The remote branch's last commit, if the checkout does not have it yet."""
        if not self._git("ls-remote", _REMOTE, self._ref):
            return None
        self._git("fetch", "--no-tags", _REMOTE, self._ref)
        theirs, head = self._git("rev-parse", "FETCH_HEAD"), self._head()
        return theirs if not head or self._git("rev-list", "-1", f"{head}..{theirs}") else None

    def merge(self, commit: str) -> None:
        self._git("merge", "--no-edit", "--ff", commit)

    def changed_by(self, commit: str) -> set[str]:
        if not self._head():
            return set(self._paths("ls-tree", "-r", "--name-only", commit))
        return set(self._paths("diff", "--name-only", "--no-renames", f"HEAD...{commit}"))

    def our_changes(self, folder: Path) -> list[str]:
        """Also those that .gitignore would hide, and those of a run that could not push."""
        paths = self._paths("ls-files", "--others", "--modified", where=folder)
        paths += self._paths("diff", "--cached", "--name-only", where=folder)
        inside = {path: (self.root / path).relative_to(folder).as_posix() for path in paths}
        return sorted(path for path, name in inside.items() if is_ours(folder, name))

    def discard(self, paths: Sequence[str]) -> None:
        tracked = set(self._paths("ls-files"))
        for path in paths:
            (self.root / path).unlink(missing_ok=True)
        self._git("checkout-index", "-u", "-z", "--stdin", lines=[p for p in paths if p in tracked])

    def commit(self, paths: Sequence[str], message: str) -> str:
        """A commit that the branch does not point to yet. It is made in an index of its own."""
        head = self._head()
        with scratch_folder() as scratch:
            index = {"GIT_INDEX_FILE": os.path.join(scratch, "index")}
            self._git("read-tree", head or "--empty", variables=index)
            self._stage(paths, index)
            tree = self._git("write-tree", variables=index)
        return self._git("commit-tree", tree, *(["-p", head] if head else []), "-m", message)

    def push(self, commit: str, paths: Sequence[str]) -> None:
        """Only once the remote has the commit does the checkout move on to it."""
        self._git("push", _REMOTE, f"{commit}:{self._ref}")
        self._git("update-ref", self._ref, commit)
        self._stage(paths)

    def bytes_in(self, folder: Path) -> int:
        """As committed."""
        entries = self._paths("ls-tree", "-r", "-l", "HEAD", where=folder) if self._head() else []
        return sum(int(size) for entry in entries if (size := entry.split()[3]).isdecimal())

    def _stage(self, paths: Sequence[str], variables: dict[str, str] | None = None) -> None:
        stage = ("update-index", "--add", "--remove", "-z", "--stdin")
        self._git(*stage, lines=paths, variables=variables)

    def _head(self) -> str:
        """Empty if the branch has no commit yet."""
        return self._git("for-each-ref", "--format=%(objectname)", self._ref)

    def _paths(self, command: str, *arguments: str, where: Path | None = None) -> list[str]:
        within = ["--", str(where)] if where else []
        return [path for path in self._git(command, "-z", *arguments, *within).split("\0") if path]

    def _git(
        self, *arguments: str, lines: Sequence[str] = (), variables: dict[str, str] | None = None
    ) -> str:
        done = subprocess.run(
            ["git", *_QUICKLY, *arguments],
            cwd=self.root,
            env=self._environment | (variables or {}),
            input=b"".join(os.fsencode(line) + b"\0" for line in lines),
            capture_output=True,
        )
        if done.returncode:
            said = " ".join(os.fsdecode(done.stderr or done.stdout).split())
            raise GitError(f"git {arguments[0]} failed: {said}")
        return os.fsdecode(done.stdout).rstrip("\n")
