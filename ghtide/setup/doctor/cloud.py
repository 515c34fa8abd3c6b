"""Decides which of Google's services can be checked, and checks the credentials for them."""

import os
from collections.abc import Iterator

from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.setup.doctor.findings import Finding, Verdict, check, failure

_CREDENTIALS = "Google credentials"
_KEY_FILE = "GOOGLE_APPLICATION_CREDENTIALS"
_LOG_IN = f"run 'gcloud auth application-default login', or set {_KEY_FILE} to a key file's path"
_SCOPE = "https://www.googleapis.com/auth/cloud-platform"


def findings(settings: Settings) -> Iterator[Finding]:
    if not settings.project_id:
        yield Finding("Google Cloud", "skipped", "no project is set", None)
        return
    try:
        from ghtide.setup.doctor import resources
    except UsageError as error:  # the extra is not installed
        yield failure("Google Cloud", error, "")
        return

    services = {
        "PUBSUB_EMULATOR_HOST": resources.pubsub,
        "FIRESTORE_EMULATOR_HOST": resources.firestore,
    }
    if settings.source in (None, "bigquery"):
        services["BIGQUERY_EMULATOR_HOST"] = resources.bigquery
    real = [variable for variable in services if not os.environ.get(variable)]
    yield (login := _credentials(settings, needed=bool(real)))
    for variable, checks in services.items():
        if login.status != "failed" or variable not in real:
            yield from (_as_it_matters(finding, settings) for finding in checks(settings))


def _as_it_matters(finding: Finding, settings: Settings) -> Finding:
    """Whoever names BigQuery as the source may only want a lake, and never have deployed."""
    if settings.source == "bigquery" and finding.status == "failed" and finding.check != "BigQuery":
        return finding._replace(status="warning", fix=f"for the cloud pipeline, {finding.fix}")
    return finding


@check(_CREDENTIALS, _LOG_IN)
def _credentials(settings: Settings, needed: bool) -> Verdict:
    import google.auth
    from google.auth.exceptions import DefaultCredentialsError
    from google.auth.transport.requests import Request

    if not needed:
        return Verdict("skipped", "the emulators need none")
    try:
        credentials, _ = google.auth.default(scopes=[_SCOPE])
    except DefaultCredentialsError:  # its message quotes the variable, which may hold a whole key
        problem = (
            f"{_KEY_FILE} names no key file" if os.environ.get(_KEY_FILE) else "there are none"
        )
        return Verdict("failed", problem, _LOG_IN)
    credentials.refresh(Request())  # type: ignore[no-untyped-call]
    account = getattr(credentials, "service_account_email", "a user's account")
    return Verdict("ok", f"signed in with {account}")
