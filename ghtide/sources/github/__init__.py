"""GitHub's API, and dumps of its answers. The cloud halves use it, so it needs no lake."""

import os

TOKEN_VARIABLE = "GITHUB_TOKEN"
"""The token is no setting, so that nothing which prints, stages or stores settings can hold it."""


def has_token() -> bool:
    """Whether the environment holds a token for GitHub's API."""
    return bool(os.environ.get(TOKEN_VARIABLE, "").strip())
