import pytest

from devtools.github import contract
from devtools.github.server import GitHub


@pytest.fixture
def pauses(monkeypatch):
    """The seconds that ghtide would have slept."""
    slept = []
    for module in ("io.retries", "sources.github.limits", "sources.github.polling"):
        monkeypatch.setattr(f"ghtide.{module}.sleep", slept.append)
    return slept


@pytest.fixture
def github(require, monkeypatch, pauses):
    require(contract.lacking())
    with GitHub() as server:
        for name, value in server.environment.items():
            monkeypatch.setenv(name, value)
        yield server
    assert server.faults == []


@pytest.fixture
def repo(github):
    repo = github.world.repo("acme/app")
    repo.main = repo.commit(None, "first", "second")
    return repo
