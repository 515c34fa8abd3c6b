"""The bucket that holds Terraform's state and the deployed settings."""

import re

import msgspec

from deploy import log
from deploy.choices import FORMAT_VERSION, Choices, Options
from deploy.cloud import Cloud, Refusal
from ghtide.config.load import fields
from ghtide.errors import UsageError

_ROLE = "roles/storage.admin"


class StateBucket:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self.name = "ghtide-state-" + re.sub(r"[.:]", "-", cloud.project)
        self.url = f"gs://{self.name}"
        self._settings = f"{self.url}/settings.json"

    def exists(self) -> bool:
        """Whether this project has the bucket. Names are global, so another could own it."""
        buckets = self._cloud.ask("storage", "buckets", "list", role=_ROLE)
        return any(bucket["name"] == self.name for bucket in buckets)

    def create(self, region: str) -> None:
        if not self.exists():
            log.info("creating %s", self.url)
            closed = "--uniform-bucket-level-access", "--public-access-prevention"
            self._cloud.run(
                "storage", "buckets", "create", self.url, f"--location={region}", *closed
            )

    def read(self) -> Choices | None:
        """Returns the deployed settings, or `None` if no deploy has finished."""
        try:
            text = self._cloud.run("storage", "cat", self._settings)
        except Refusal as refusal:
            if refusal.says("not found: 404|matched no objects"):
                return None
            raise
        try:
            choices = msgspec.json.decode(text, type=Choices)
        except msgspec.DecodeError as error:
            raise UsageError(f"{self._settings} is damaged ({error}); fix or delete it") from None
        if choices.format > FORMAT_VERSION:
            raise UsageError(f"{self._settings} is from a newer ghtide; update this checkout")
        unknown = choices.values.keys() - {*fields(), *Options.__struct_fields__}
        if unknown:
            raise UsageError(
                f"the deployed setting {min(unknown)!r} is newer than this checkout; update it"
            )
        return choices

    def write(self, choices: Choices) -> None:
        text = msgspec.json.format(msgspec.json.encode(choices).decode())
        self._cloud.run("storage", "cp", "-", self._settings, input=text)
