"""Reading from an archive site, served on loopback."""

import base64
import os
from datetime import UTC, datetime
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import ghtide
from devtools.site import Site
from ghtide import GhtideError
from ghtide.events.times import DAY, HOUR, floor_hour
from ghtide.sources.hours import latest_hour
from tests.support.cli import cli, files_holding, ids, run, status
from tests.support.docs import examples, shell
from tests.support.events import HOUR_0, event, hour_name, hour_of_events, line, push, write_hour

NAME = hour_name(HOUR_0)
FIRST_HOUR = {"start": "2016-05-01-0", "end": "2016-05-01-1"}


@pytest.fixture
def site():
    Path("hours").mkdir()
    with Site("hours") as served:
        yield served


def test_a_range_is_downloaded_by_several_workers(site):
    for number in range(5):
        write_hour(hour_of_events(HOUR_0 + number * HOUR, 200), HOUR_0 + number * HOUR)
    arguments = f"run --source {site.url} --from 2016-05-01 --to 2016-05-01-6 --workers 2".split()
    first_line = cli(*arguments, "--dry-run").err.splitlines()[0]
    assert first_line.startswith("2016-05-01T00:00:00Z to 2016-05-01T06:00:00Z (UTC): 6 hours")
    assert "about 108 MB to download" in first_line
    assert (site.requests, Path("ghtide-data").exists()) == ([], False)

    assert "1 hour missing" in cli(*arguments).err
    assert status("state", "kept") == [("done", 200)] * 5 + [("missing", 0)]
    assert site.agents == {f"ghtide/{ghtide.__version__}"}
    site.hours_asked_for()
    assert "1 hour from" in cli(*arguments).err
    assert site.hours_asked_for() == ["2016-05-01-5.json.gz"]


def test_the_plan_warns_when_the_disk_looks_short(site, monkeypatch, caplog):
    monkeypatch.setattr("shutil.disk_usage", lambda _: type("Usage", (), {"free": 10**9}))
    ghtide.plan(ghtide.Settings(source=site.url, start="2023", end="2024"))
    assert "the disk looks short" in caplog.text


@pytest.mark.parametrize("faults", [[503, 429], ["drop", "drop"], [403]])
def test_passing_faults_are_retried(site, faults):
    write_hour(hour_of_events(HOUR_0, 3000))
    site.faults[NAME] = faults
    run(site.url, **FIRST_HOUR)
    assert status("state", "seen", "kept", "bad") == [("done", 3000, 3000, 0)]
    assert len(ids()) == 3000


@pytest.mark.parametrize("code", [403, 429, 500])
def test_a_refusal_is_a_failure_and_never_a_missing_hour(site, code):
    site.faults[NAME] = [code] * 8
    for _ in range(2):
        with pytest.raises(GhtideError, match=f"HTTP {code}"):
            run(site.url, **FIRST_HOUR)
    assert status("state") == [("failed",)]


def test_connections_that_keep_dropping_keep_what_arrived(site):
    write_hour(hour_of_events(HOUR_0, 3000))
    site.faults[NAME] = ["drop", 503, 503, 503]
    with pytest.raises(GhtideError):
        run(site.url, **FIRST_HOUR)
    assert 1000 < len(ids()) < 3000
    run(site.url, **FIRST_HOUR)
    assert (len(ids()), status("state", "kept")) == (3000, [("done", 3000)])


@pytest.mark.parametrize("fault", ["drip", "drip headers"])
def test_a_download_that_drips_is_given_up_and_the_other_hours_are_stored(site, monkeypatch, fault):
    monkeypatch.setattr("ghtide.sources.download.TIMEOUT_SECONDS", 0.3)
    write_hour([event(3600)], HOUR_0 + HOUR)
    site.faults[NAME] = [fault] * 8
    with pytest.raises(GhtideError, match="too slow"):
        run(site.url, start="2016-05-01-0", end="2016-05-01-2")
    assert (ids(), status("state")) == ([3600], [("failed",), ("done",)])
    assert site.hours_asked_for().count(NAME) == 2


def test_a_file_that_is_damaged_for_good_fails_one_run(site, monkeypatch):
    monkeypatch.setattr("ghtide.io.retries.sleep", lambda _: None)
    path = write_hour(hour_of_events(HOUR_0, 3000))
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(GhtideError, match="cut off"):
        run(site.url, **FIRST_HOUR)
    assert len(site.hours_asked_for()) > 1
    assert not run(site.url, **FIRST_HOUR).failures
    assert status("state") == [("failed",)]


def test_a_sites_manifest_is_checked(site, monkeypatch):
    monkeypatch.setattr("ghtide.io.retries.sleep", lambda _: None)
    write_hour([event(1)])
    Path("hours/2016-05-01-0.manifest.json").write_text('{"event_count": 2}')
    with pytest.raises(GhtideError, match="its manifest says 2"):
        run(site.url, **FIRST_HOUR)


def test_without_a_range_it_starts_at_the_latest_hour_and_then_follows(site, clock):
    latest = floor_hour(clock.time) - HOUR
    for number in range(-2, 4):
        hour = latest + number * HOUR
        write_hour([event(10 + number, at=hour), event(20 + number, repo="other/x", at=hour)], hour)
    run(site.url, repos=["acme"])
    assert ids() == [10]
    clock.time += 3 * HOUR
    run(site.url, repos=["acme"])
    assert ids() == [10, 11, 12, 13]
    site.hours_asked_for()
    run(site.url, repos=["acme"])
    assert site.hours_asked_for() == []
    run(site.url)
    assert ids() == [10, 11, 12, 13, 20, 21, 22, 23]


def test_each_filter_that_shares_a_lake_goes_on_from_its_own_last_run(site, clock):
    first = floor_hour(clock.time) - HOUR
    for number in range(4):
        hour = first + number * HOUR
        write_hour([event(10 + number, at=hour), event(20 + number, repo="other/x", at=hour)], hour)
    run(site.url, repos=["other"])
    for _ in range(4):
        run(site.url, repos=["acme"])
        clock.time += HOUR
    run(site.url, repos=["other"])
    assert ids() == [10, 11, 12, 13, 20, 21, 22, 23]


def test_an_old_backfill_does_not_make_following_read_the_years_since(site):
    write_hour([event(1)])
    run(site.url, **FIRST_HOUR)
    assert len(ghtide.plan(ghtide.Settings(source=site.url)).units) == 1


def test_a_missing_hour_is_looked_for_less_and_less_often(site, clock):
    lacking = floor_hour(clock.time) - HOUR
    looks = []
    for number in range(40):
        run(site.url)
        looks += [number] * (hour_name(lacking) in site.hours_asked_for())
        write_hour([], floor_hour(clock.time))
        clock.time += HOUR
    assert looks == [0, 1, 2, 3, 5, 9, 17, 33]
    write_hour([event(1, at=lacking)], lacking)
    clock.time += 2 * DAY
    run(site.url)
    assert ids() == [1]


def test_a_link_to_one_file_is_read_and_its_secrets_are_not_recorded(site):
    write_hour([event(1)])
    url = f"{site.url.replace('//', '//user:hunter2@')}/{NAME}?signature=hunter2"
    assert "hunter2" not in cli("run", "--source", url).err
    assert (ids(), files_holding("hunter2")) == ([1], [])
    assert site.authorizations == {"Basic " + base64.b64encode(b"user:hunter2").decode()}


def test_a_redirect_is_followed_and_the_password_is_not_sent_along(site):
    write_hour([event(1)], folder="elsewhere")
    with Site("elsewhere") as other:
        site.faults[NAME] = [f"{other.url}/{NAME}"]
        run(site.url.replace("//", "//user:hunter2@"), **FIRST_HOUR)
    assert (ids(), other.authorizations) == ([1], {None})


@pytest.mark.parametrize("variable", ["http_proxy", "all_proxy"])
def test_each_step_of_a_redirect_has_its_own_proxy_or_none(site, variable):
    write_hour([event(1)])
    with Site(".") as first, Site(".") as proxy:
        proxy.faults[f"{first.url}/{NAME}"] = [f"{site.url}/{NAME}"]
        proxies = {variable: proxy.url, "no_proxy": site.url.removeprefix("http://")}
        cli("run", "--source", f"{first.url}/{NAME}", env=os.environ | proxies)
    assert (ids(), first.requests) == ([1], [])


@pytest.mark.parametrize(("target", "cause"), [("http://[", "to a malformed"), (NAME, "more than")])
def test_a_redirect_that_leads_nowhere_is_a_failure(site, monkeypatch, target, cause):
    monkeypatch.setattr("ghtide.io.retries.sleep", lambda _: None)
    site.faults[NAME] = [target] * 50
    with pytest.raises(GhtideError, match=f"it redirects {cause}"):
        run(site.url, **FIRST_HOUR)


def test_a_site_that_is_down_is_a_failure_with_its_cause(monkeypatch):
    monkeypatch.setattr("ghtide.io.retries.sleep", lambda _: None)
    with Site(".") as gone:
        pass
    with pytest.raises(GhtideError, match="the download failed: Connection refused"):
        run(gone.url, **FIRST_HOUR)


def test_the_commands_of_the_manual_run(site):
    commands = "".join(examples("docs/local.md", "sh"))
    latest, january = latest_hour(), datetime(2015, 1, 31, 23, tzinfo=UTC)
    write_hour([event(1, repo="my-org/app", at=latest), event(2, at=latest)], latest)
    write_hour([push(3, "Fix CVE-2015-1", at=january), push(4, "Tidy", at=january)], january)
    Path("events.json").write_bytes(line(event(5)))
    shell(
        commands,
        {"~/Downloads/": "", "--from 2015-01 ": "--from 2015-01-31 "},
        GHTIDE_SOURCE=site.url,
    )
    assert ids() == [1, 3, 5]
    assert pq.read_table("cves.parquet")["message"].to_pylist() == ["Fix CVE-2015-1"]
