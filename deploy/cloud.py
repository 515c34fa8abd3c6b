"""One Google Cloud project, reached as whoever is signed in to gcloud."""

import json
import os
import re
import subprocess
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self, TypeVar

import urllib3

from deploy import log
from deploy.programs import find
from ghtide.config import Timeouts, load_settings
from ghtide.errors import GhtideError, UsageError
from ghtide.sources.web import Connections, cause_of

T = TypeVar("T")

API_IS_OFF = r"SERVICE_DISABLED|has not been used in project"
_DENIED = r"PERMISSION_DENIED|does not have|\b403\b"
_ATTEMPTS = 6


class Refusal(GhtideError):
    """Google said no, in the words of the message."""

    def says(self, pattern: str) -> bool:
        return bool(re.search(pattern, str(self)))


class Cloud:
    def __init__(self, project: str, timeouts: Timeouts) -> None:
        self.project, self.timeouts = project, timeouts
        self._gcloud = find("gcloud", "the Google Cloud CLI")
        self._just_enabled = False

    @classmethod
    def from_settings(cls) -> Self:
        settings = load_settings()
        if not settings.project_id:
            raise UsageError("no Google Cloud project is set; run 'export PROJECT_ID=my-project'")
        return cls(settings.project_id, settings.timeouts())

    def run(self, *arguments: str, input: str = "", role: str | None = None) -> str:
        """gcloud's output. `role` is named if the account turns out to lack a permission."""

        def attempt() -> str:
            command = [self._gcloud, *arguments, f"--project={self.project}", "--quiet"]
            done = subprocess.run(command, input=input, capture_output=True, encoding="utf-8")
            if not done.returncode:
                return done.stdout
            words = " ".join(done.stderr.split()).removeprefix("ERROR: ")
            if role and re.search(_DENIED, words) and not re.search(API_IS_OFF, words):
                words += f"; check PROJECT_ID, and that the account has {role} (docs/deploy.md)"
            raise Refusal(words)

        return self._patiently(attempt)

    def ask(self, *arguments: str, role: str | None = None) -> Any:
        return json.loads(self.run(*arguments, "--format=json", role=role))

    def request(self, service: str, path: str, body: Any = None) -> Any:
        """For what gcloud has no command. It is a POST if there is a body; not found gives None."""
        root = os.environ.get(f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{service.upper()}")
        url = (root or f"https://{service}.googleapis.com/") + path
        method, content = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        headers = self._authorization | {"Content-Type": "application/json"}

        def attempt() -> Any:
            try:
                response = Connections().request(method, url, headers, 60, content)
            except urllib3.exceptions.HTTPError as error:
                raise Refusal(f"cannot reach {service}: {cause_of(error)}") from None
            if response.status == 404:
                return None
            if response.status >= 400:
                words = " ".join(response.data.decode(errors="replace").split())
                raise Refusal(f"{service} answered {response.status}: {words}")
            return response.json()

        return self._patiently(attempt)

    def token(self) -> str:
        """Good for a full hour. `auth print-access-token` may give one that is about to expire."""
        answer = self.ask("config", "config-helper", "--force-auth-refresh")
        return str(answer["credential"]["access_token"])

    @cached_property
    def _authorization(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.token()}"}

    @cached_property
    def number(self) -> str:
        """A service's name has it, and can be read while Resource Manager's API is still off."""
        if self._services:
            return str(self._services[0]["name"].split("/")[1])
        return str(self.ask("projects", "describe", self.project)["projectNumber"])

    @cached_property
    def apis(self) -> set[str]:
        """Those that are enabled, such as `pubsub`."""
        return {one["config"]["name"].removesuffix(".googleapis.com") for one in self._services}

    @cached_property
    def _services(self) -> Any:
        return self.ask(
            "services", "list", "--enabled", role="roles/serviceusage.serviceUsageAdmin"
        )

    def enable(self, *apis: str) -> None:
        if off := [f"{api}.googleapis.com" for api in apis if api not in self.apis]:
            log.info("enabling %s", ", ".join(off))
            self.run("services", "enable", *off, role="roles/serviceusage.serviceUsageAdmin")
            self.apis.update(apis)
            self._just_enabled = True

    def _patiently(self, attempt: Callable[[], T]) -> T:
        """For a minute or two after an API is enabled, it may still say that it is off."""
        for _ in range(_ATTEMPTS - 1):
            try:
                return attempt()
            except Refusal as refusal:
                if not (self._just_enabled and refusal.says(API_IS_OFF)):
                    raise
            time.sleep(self.timeouts.api_activation)
        return attempt()
