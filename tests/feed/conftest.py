import os

import pytest

from ghtide.io import retries
from tests.feed.repository import Repository
from tests.feed.site import Site
from tests.feed.streams import NODE_MODULES, read_with_ldes_client


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Serves the test's own folder, so mirrors as well as sources. Retries do not wait."""
    monkeypatch.setattr(retries, "FIRST_DELAY", 0)
    with Site(tmp_path) as served:
        yield served


@pytest.fixture(scope="session")
def ldes_client(require):
    ready = (NODE_MODULES.parent / ".ready").exists()
    require(None if ready else "ldes-client is absent; run devtools/install_feed_tools.sh")
    return read_with_ldes_client


@pytest.fixture
def repository(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    monkeypatch.delenv("GITHUB_TOKEN", raising=False)
    return Repository(tmp_path, monkeypatch)
