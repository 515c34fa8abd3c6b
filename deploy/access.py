"""Makes sure that the project can be deployed to: billing, the account's roles, and APIs."""

import json
from functools import partial

from deploy import ROOT, log
from deploy.choices import Options
from deploy.cloud import Cloud, Refusal
from ghtide.errors import UsageError


def check(cloud: Cloud, options: Options, may_enable: bool) -> None:
    """Checks billing and roles. A check that cannot be made only warns: Terraform would fail."""
    if may_enable:
        cloud.enable("cloudbilling", "cloudresourcemanager")  # neither needs billing
    problems = []
    for subject, find_problem in (
        ("billing", partial(_billing_problem, cloud)),
        ("the account's roles", partial(_roles_problem, cloud, options)),
    ):
        try:
            problems.append(find_problem())
        except Refusal as refusal:
            log.warning("could not check %s: %.300s", subject, refusal)
    if any(problems):
        raise UsageError("; and ".join(filter(None, problems)))


def prepare(cloud: Cloud) -> None:
    """Enables what is used before Terraform runs, and what Terraform needs to enable the rest."""
    cloud.enable("firestore", "pubsub", "serviceusage", "storage")
    # Pub/Sub's own account gets the dead-letter grants, and a new project may not have it yet.
    pubsub = f"projects/{cloud.number}/services/pubsub.googleapis.com"
    try:
        cloud.request("serviceusage", f"v1beta1/{pubsub}:generateServiceIdentity", {})
    except Refusal as refusal:
        log.warning("could not make sure that Pub/Sub has its account: %.300s", refusal)


def _billing_problem(cloud: Cloud) -> str | None:
    if cloud.ask("billing", "projects", "describe", cloud.project).get("billingEnabled"):
        return None
    return (
        f"billing is off for {cloud.project!r}; turn it on with 'gcloud billing projects link "
        f"{cloud.project} --billing-account=ID'"
    )


def _roles_problem(cloud: Cloud, options: Options) -> str | None:
    """Asks for one permission of each role, so that Owner, groups and custom roles count too."""
    needed = _roles_for(options)
    answer = cloud.request(
        "cloudresourcemanager",
        f"v1/projects/{cloud.project}:testIamPermissions",
        {"permissions": list(needed.values())},
    )
    held = (answer or {}).get("permissions", [])
    missing = [role for role, permission in needed.items() if permission not in held]
    if not missing:
        return None
    return (
        f"the account lacks {', '.join(missing)}; an owner can grant each with 'gcloud projects "
        f"add-iam-policy-binding {cloud.project} --member=MEMBER --role=ROLE --condition=None'"
    )


def _roles_for(options: Options) -> dict[str, str]:
    by_feature = json.loads((ROOT / "infra/deployer_roles.json").read_text())
    used = {
        "always": True,
        "alerts": options.alert_email,
        "job": options.uses_job,
        "secrets": (options.uses_job and options.job_secrets) or options.github_token_secret,
        "keyless": options.keyless_repository_id,
    }
    return {
        role: permission
        for feature, roles in by_feature.items()
        for role, permission in roles.items()
        if used[feature]
    }
