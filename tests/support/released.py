"""The released commit, whose stored data must go on opening."""

import io
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest

COMMIT = "fce1fab"
_REPOSITORY = Path(__file__).parents[2]


def unpack_release(folder: Path) -> Path:
    """Puts the release's package into the folder. Skips the test if git lacks the commit."""
    try:
        command = ["git", "-C", str(_REPOSITORY), "archive", COMMIT, "ghtide"]
        archive = subprocess.run(command, capture_output=True, check=True).stdout
    except (OSError, subprocess.CalledProcessError):
        pytest.skip(f"git does not have the released commit {COMMIT}")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder, filter="data")
    return folder


def run_release(folder: Path, *arguments: object) -> str:
    """Runs the command line that `unpack_release` put into the folder, and returns its stdout."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", "ghtide", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
