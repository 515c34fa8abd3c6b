"""Runs other programs."""

import os
import shutil
import signal
import subprocess
from collections.abc import Sequence
from typing import Any

from ghtide.config.load import fields
from ghtide.errors import UsageError


def find(program: str, package: str) -> str:
    if path := shutil.which(program):
        return path
    raise UsageError(f"{program} is not on the PATH; install {package}")


def run_to_its_end(command: Sequence[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Passes an interrupt on, once, and waits. `subprocess.run` would kill the program instead,
    which leaves Terraform's state locked and unsaved.
    """
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
        encoding="utf-8",
        errors="replace",
        **options,
    ) as process:
        handlers = {
            number: signal.signal(number, lambda received, _: process.send_signal(received))
            for number in (signal.SIGINT, signal.SIGTERM)
        }
        try:
            output, errors = process.communicate()
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)
    return subprocess.CompletedProcess(command, process.returncode, output, errors)


def environment_without_settings() -> dict[str, str]:
    """For a ghtide that must go by the config file that it is given, which variables would beat."""
    variables = {variable for field in fields().values() for variable in field.variables}
    return {name: value for name, value in os.environ.items() if name not in variables}
