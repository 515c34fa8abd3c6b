import pytest

import ghtide
from devtools.influx import find_program, new_database, running
from ghtide.enrichment.jobs import enrich_history
from ghtide.query import cache
from tests.metrics import brute_force

DUMP = "issue-history/secp256k1-1200-1499.jsonl.gz"


@pytest.fixture(scope="session")
def secp(samples, tmp_path_factory):
    """Settings for a lake with the real history."""
    settings = ghtide.Settings(
        store=tmp_path_factory.mktemp("secp"), repos=["bitcoin-core/secp256k1"]
    )
    enrich_history(settings, from_dump=samples / DUMP)
    return settings


@pytest.fixture(scope="session")
def secp_items(samples):
    return brute_force.read(samples / DUMP)


@pytest.fixture(scope="session")
def program(require):
    def find(name):
        found = find_program(name)
        require(None if found else f"{name} is absent; run devtools/install_metrics_tools.sh")
        return found

    return find


@pytest.fixture(scope="session")
def running_influx(program, tmp_path_factory):
    program("influxd")
    with running(tmp_path_factory.mktemp("influx")) as url:
        yield url


@pytest.fixture
def always_cached(monkeypatch):
    monkeypatch.setattr(cache, "_WORTH_IT", 0)


@pytest.fixture
def influx(running_influx):
    """A real InfluxDB, with an empty database."""
    return new_database(running_influx)
