"""Runs Terraform on a copy of infra/, and keeps it from dropping a queue or a database."""

import json
import os
import re
import shutil
import subprocess
import sys
import time
from typing import Any

from deploy import ROOT, WORKSPACE, log
from deploy.cloud import API_IS_OFF, Cloud
from deploy.programs import find, run_to_completion
from deploy.state import StateBucket
from ghtide.errors import GhtideError, UsageError
from ghtide.io.retries import retry

_PLAN = "deploy.tfplan"
_AT_ONCE = "-parallelism=30"  # each of Firestore's field settings takes minutes
_ATTEMPTS = 4
_NOT_YET_PROPAGATED = re.compile(
    rf"{API_IS_OFF}|Error 403|PERMISSION_DENIED|does not exist|missing permission"
    r"|[Pp]ermission \S* ?denied|underlying data changed|concurrent policy changes"
)
_AT_STAKE = {
    "google_pubsub_topic": "delete the topic {!r}",
    "google_pubsub_subscription": "delete the subscription {!r} with its messages",
    "google_firestore_database": "leave the database {!r} behind, with its events and ledger",
}


def losses_in(plan: dict[str, Any]) -> str:
    """Describes the resources with events in them that a plan would delete or replace."""
    return " and ".join(
        _AT_STAKE[one["type"]].format(one["change"]["before"]["name"])
        for one in plan.get("resource_changes", ())
        if one["type"] in _AT_STAKE and "delete" in one["change"]["actions"]
    )


class Failure(GhtideError):
    def __init__(self, command: str, errors: str) -> None:
        self.errors = " ".join(errors.split())  # Terraform wraps its lines
        advice = "fix the error above, and run this again to continue"
        if "already exists" in self.errors:
            advice = "something has a name that ghtide needs; remove it, and run this again"
        super().__init__(f"terraform {command} failed; {advice}")


class Terraform:
    def __init__(self, cloud: Cloud) -> None:
        self._cloud = cloud
        self._program = find("terraform", "Terraform 1.7 or later")
        self._destroy = False

    def start(self, bucket: StateBucket, variables: dict[str, Any], destroy: bool = False) -> None:
        """Initialises the workspace. With no bucket yet, the state is empty and local."""
        self._destroy = destroy
        WORKSPACE.mkdir(parents=True, exist_ok=True)
        for earlier in WORKSPACE.glob("*.tf"):
            earlier.unlink()
        for pattern in ("*.tf", "deployer_roles.json"):
            for path in (ROOT / "infra").glob(pattern):
                shutil.copy(path, WORKSPACE)
        variables = variables | {
            "project_id": self._cloud.project,
            "project_number": self._cloud.number,
            "state_bucket": bucket.name,
        }
        (WORKSPACE / "terraform.tfvars.json").write_text(json.dumps(variables, indent=2))

        backend = [f"-backend-config=bucket={bucket.name}"] if bucket.exists() else []
        if not backend:
            (WORKSPACE / "backend.tf").unlink()
        log.info("starting Terraform in %s", WORKSPACE.relative_to(ROOT))
        self._run("init", "-reconfigure", "-upgrade", *backend, capture=True)

    def preview(self, may_replace: bool) -> None:
        """Shows the plan, and warns if a deploy would refuse it."""
        losses = self._plan("-lock=false")  # a lock is a file in the bucket
        if losses and not may_replace:
            log.warning("without --replace, a deploy would refuse to %s", losses)
        log.info("that was only the plan; nothing has changed")

    def apply(self, may_replace: bool) -> None:
        """Plans and applies. It retries, as new APIs and grants take minutes to take effect."""

        def attempt() -> None:
            losses = self._plan("-lock-timeout=10m")
            if losses and not may_replace:
                raise UsageError(f"this would {losses}; if you mean it, add --replace")
            self._run("apply", _AT_ONCE, "-lock-timeout=10m", _PLAN)

        def is_too_early(error: BaseException, _: int) -> bool:
            return isinstance(error, Failure) and bool(_NOT_YET_PROPAGATED.search(error.errors))

        def wait(seconds: float) -> None:
            log.info("a new grant or API may not be in effect yet; trying again in %.0f s", seconds)
            time.sleep(seconds)

        pause = self._cloud.timeouts.grant_propagation
        retry(
            attempt, attempts=_ATTEMPTS, when=is_too_early, delay=lambda _, n: n * pause, wait=wait
        )

    def outputs(self) -> dict[str, str]:
        """Returns Terraform's output values by name."""
        outputs = json.loads(self._run("output", "-json", capture=True))
        return {name: output["value"] for name, output in outputs.items()}

    def _plan(self, locking: str) -> str:
        """Saves a plan, and describes what it would destroy."""
        self._run("plan", *(["-destroy"] if self._destroy else []), locking, f"-out={_PLAN}")
        return losses_in(json.loads(self._run("show", "-json", _PLAN, capture=True)))

    def _run(self, command: str, *arguments: str, capture: bool = False) -> str:
        # Terraform acts as gcloud's account, so that one sign-in is enough.
        environment = os.environ | {"GOOGLE_OAUTH_ACCESS_TOKEN": self._cloud.token()}
        environment |= {"TF_IN_AUTOMATION": "1", "TF_INPUT": "0", "CHECKPOINT_DISABLE": "1"}
        done = run_to_completion(
            [self._program, command, "-no-color", *arguments],
            cwd=WORKSPACE,
            env=environment,
            stdout=subprocess.PIPE if capture else None,
            stderr=subprocess.PIPE,
        )
        print(done.stderr, end="", file=sys.stderr, flush=True)
        if done.returncode:
            raise Failure(command, done.stderr)
        return done.stdout
