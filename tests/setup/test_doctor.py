import os
import socket
from pathlib import Path

import pytest

import ghtide
from devtools.github import contract
from devtools.github.server import TOKEN, GitHub
from devtools.site import Site
from tests.setup.steps import examined, troubled
from tests.support.cli import cli, run
from tests.support.events import HOUR_0, event, write_hour

WATCHING = ghtide.Settings(repos=["acme"])
HOOK = "import ghtide\nclass Mine(ghtide.Processor):\n  def {}(self, event): return {{}}\n"


@pytest.fixture
def github(require, monkeypatch):
    require(contract.lacking())
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    with GitHub() as server:
        yield server
    assert server.faults == []


def test_with_the_defaults_no_host_is_asked_and_nothing_is_written(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: asked.append(host))
    monkeypatch.setenv("GITHUB_TOKEN", TOKEN)
    report = examined(WATCHING)
    assert (asked, troubled(report), os.listdir()) == ([], set(), [])
    assert "--online" in report["source"]
    assert "--online" in report["GITHUB_TOKEN"]


@pytest.mark.parametrize(
    ("changes", "check", "words"),
    [
        ({"types": ["psuh"]}, "settings", ["failed", "PushEvent"]),
        ({"start": "2016", "end": "2015"}, "settings", ["failed", "before"]),
        ({"interval": "often"}, "settings", ["failed", "30m"]),
        ({"places": "none.csv"}, "settings", ["failed", "none.csv"]),
        ({"repos": []}, "watch-list", ["warning", "set repos"]),
        ({"watchlist": "bad.txt"}, "watch-list", ["failed", "line 2"]),
        ({"hooks": "broken.py"}, "hooks", ["failed", "ZeroDivisionError", "line 1"]),
        ({"hooks": "exits.py"}, "hooks", ["failed", "set CHAT_URL"]),
        ({"hooks": "typo.py"}, "hooks", ["warning", "did you mean _process_push"]),
        ({"hooks": "push.py", "types": ["pr"]}, "hooks", ["warning", "add that type"]),
        ({"store": "bad.txt"}, "lake", ["failed", "give a folder"]),
        ({"source": "nowhere"}, "source", ["failed", "does not exist"]),
        ({"source": "."}, "source", ["failed", "no event files"]),
        ({"source": "bigquery"}, "source", ["failed", "PROJECT_ID"]),
        ({"enrich_first": True}, "GITHUB_TOKEN", ["failed", "gh auth token"]),
        ({"scheduler": "nonsense://x"}, "cluster", ["failed", "tcp://"]),
    ],
)
def test_a_fault_troubles_its_own_check_alone(changes, check, words):
    Path("bad.txt").write_text("acme/app\nnot a repo\n")
    Path("broken.py").write_text("1 / 0")
    Path("exits.py").write_text("raise SystemExit('set CHAT_URL')")
    Path("typo.py").write_text(HOOK.format("_process_psuh"))
    Path("push.py").write_text(HOOK.format("_process_push"))
    report = examined(WATCHING, **changes)
    assert troubled(report) == {check}
    assert [word for word in words if word not in report[check]] == [], report[check]


def test_the_command_exits_1_only_for_a_failure_and_prints_only_its_report():
    Path("hooks.py").write_text("print('hello')\n" + HOOK.format("_process_push"))
    rows = cli("doctor", "--hooks", "hooks.py", "--format", "json").rows
    assert [(row["check"], row["status"]) for row in rows[1:3]] == [
        ("watch-list", "warning"),
        ("hooks", "ok"),
    ]
    Path("ghtide.toml").write_text('github_token = "hunter22"')
    outcome = cli("doctor", expect=1)
    assert "fix: put GitHub's token in GITHUB_TOKEN" in outcome.out
    assert "hunter22" not in outcome.out + outcome.err


def test_a_lake_is_counted_and_its_failed_hours_are_named():
    write_hour([event(1), event(2)])
    run()
    assert examined()["lake"].startswith("ok: ghtide-data holds 2 events")
    Path("hours/2016-05-01-1.json.gz").write_text("<html>")
    with pytest.raises(ghtide.GhtideError):
        run()
    assert examined()["lake"].startswith("warning: 1 of the 2 hours")


def test_a_site_is_asked_for_one_hour_and_its_password_is_not_shown():
    write_hour([event(1)])
    with Site("hours") as site:
        source = site.url.replace("//", "//me:hunter22@") + "?signature=hunter22"
        lines = [examined(source=source, start=HOUR_0)["source"], examined(source=source)["source"]]
        site.faults["2016-05-01-0.json.gz"].append(403)
        lines.append(examined(source=source, start=HOUR_0)["source"])
    assert [line.partition(":")[0] for line in lines] == ["ok", "warning", "failed"]
    assert len(site.requests) == 3
    assert "hunter22" not in str(lines)


def test_a_host_that_never_answers_is_given_up_on():
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            "no answer in 0.3 s"
            in cli("doctor", "--source", url, "--check-timeout", 0.3, expect=1, timeout=40).out
        )


def test_a_secret_that_an_error_quotes_is_not_shown(monkeypatch):
    monkeypatch.setenv("CHAT_TOKEN", "hunter22")
    Path("hooks.py").write_text(
        "import os\nint(os.environ['CHAT_TOKEN'] + ' https://me:pw@x/y?k=v')"
    )
    assert "'[CHAT_TOKEN] https://x/y'" in examined(hooks="hooks.py")["hooks"]


def test_the_token_and_the_watch_list_are_tried_in_one_request(github, monkeypatch):
    github.world.repo("acme/app")
    settings = ghtide.Settings(github_api_url=github.url)
    for repos in ([], ["acme", "acme/app"]):
        assert examined(settings, repos=repos)["GITHUB_TOKEN"].startswith("ok")
    assert len(github.take_counted()) == 2
    assert (
        "knows no acme/ap, amce;"
        in examined(settings, repos=["amce", "acme/ap", "acme"])["GITHUB_TOKEN"]
    )
    monkeypatch.setenv("GITHUB_TOKEN", "expired-token")
    assert examined(settings)["GITHUB_TOKEN"].endswith("Bad credentials); set a valid one")
