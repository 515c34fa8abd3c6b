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


def run_to_completion(command: Sequence[str], **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs a program, passes interrupts on to it, and waits for it to end.

    `subprocess.run` would kill it instead, which leaves Terraform's state locked and unsaved.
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
    """Returns the environment without ghtide's settings, which would override a config file."""
    variables = {variable for field in fields().values() for variable in field.variables}
    return {name: value for name, value in os.environ.items() if name not in variables}
