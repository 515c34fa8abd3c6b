import json
import shutil
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import ghtide
from devtools.emulators import ROOT, free_port
from devtools.loopback import LoopbackServer
from ghtide.events.times import DAY, HOUR, floor_hour, now
from ghtide.setup.doctor import cloud_findings
from tests.setup.steps import examined, troubled
from tests.support.cloud import extract, load, process, publish
from tests.support.events import event

EMULATORS = ["PUBSUB_EMULATOR_HOST", "FIRESTORE_EMULATOR_HOST", "BIGQUERY_EMULATOR_HOST"]


def test_a_pipeline_from_its_deploy_to_its_neglect(project):
    settings = project.settings(patience=20)
    assert troubled(report := examined(settings)) == {"extractor", "BigQuery"}
    assert "never run" in report["extractor"]

    hour = floor_hour(now()) - 2 * HOUR
    for number, time in enumerate((now() - DAY, hour)):
        load(project, [event(number, "IssuesEvent", at=time)], time)
    ghtide.extract(settings)
    assert troubled(examined(settings)) == set()

    waiting = project.firestore.document(f"ledger/{hour:%Y-%m-%dT%H}")
    waiting.update({"published_at": now() - DAY})
    assert troubled(examined(settings)) == {"processor"}

    publish(project, b"no event")
    process(project)
    assert troubled(examined(settings)) == {"dead letters"}


def test_an_extractor_that_has_stopped_or_is_paused(project):
    load(project, [event(1, "IssuesEvent")])
    extract(project)
    settings = project.settings(patience=20)
    assert examined(settings)["extractor"].startswith("failed: its newest hour is 2016-05-01T00")
    with pytest.raises(ghtide.GhtideError):
        extract(project, 1, monthly_budget=1e-9, bigquery_read="sql")
    assert "MONTHLY_BUDGET" in examined(settings)["extractor"]


def test_resources_that_are_missing_or_would_lose_events(project):
    settings = project.settings(patience=20, source=".")
    report = examined(settings, pubsub_topic_id="typo", pubsub_subscription_id="typo")
    assert {"topic", "subscription"} < troubled(report)
    assert "does not read typo" in examined(settings, pubsub_topic_id="typo")["subscription"]
    assert examined(settings, pubsub_topic_id="typo", source="bigquery")["topic"].startswith(
        "warning"
    )

    by_hand = {"topic": project.topic, "expiration_policy": {"ttl": 31 * DAY}}
    project.subscriber.create_subscription({"name": f"{project.subscription}-2", **by_hand})
    bare = examined(settings, pubsub_subscription_id="github-events-processor-2")
    assert "deleted after 31 idle days" in bare["subscription"]
    assert bare["dead-letter policy"].startswith("failed: there is none")
    project.subscriber.delete_subscription(subscription=f"{project.subscription}-dead-letters")
    assert "messages are lost" in examined(settings)["dead-letter policy"]


def test_services_that_are_down_fail_once_each(monkeypatch):
    port = free_port()
    for variable in EMULATORS[:2]:
        monkeypatch.setenv(variable, f"127.0.0.1:{port}")
    report = examined(project_id="acme", repos=["acme"], source="firestore", patience=1)
    assert troubled(report) == {"topic", "subscription", "Firestore"}


@pytest.fixture
def without_emulators(monkeypatch, tmp_path):
    for variable in (*EMULATORS, "GOOGLE_APPLICATION_CREDENTIALS"):
        monkeypatch.delenv(variable, raising=False)
    monkeypatch.setenv("CLOUDSDK_CONFIG", str(tmp_path))


def test_without_credentials_no_service_is_tried(without_emulators):
    shutil.copytree(ROOT / "processor", "processor")
    report = examined(project_id="acme", repos=["acme"])
    assert "process_messages.py" in report["hooks"]
    assert list(report)[-1:] == ["Google credentials"] == list(troubled(report))
    assert "gcloud auth application-default login" in report["Google credentials"]


def test_a_key_in_place_of_its_path_is_not_shown(without_emulators, monkeypatch):
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", '{"private_key": "hunter22"}')
    line = examined(project_id="acme")["Google credentials"]
    assert "names no key file" in line
    assert "hunter22" not in line


@pytest.mark.parametrize(
    ("status", "answer", "expected"),
    [
        (200, {"access_token": "made-up", "expires_in": 60}, ("ok", "me@acme.example")),
        (400, {"error": "invalid_grant"}, ("failed", "invalid_grant")),
    ],
)
def test_a_key_is_tried_at_its_token_server(
    without_emulators, monkeypatch, status, answer, expected
):
    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    pem = rsa.generate_private_key(65537, 2048).private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    key = {
        "type": "service_account",
        "client_email": "me@acme.example",
        "private_key": pem.decode(),
    }
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "key.json")
    with LoopbackServer(Tokens) as server:
        Path("key.json").write_text(
            json.dumps(key | {"token_uri": f"http://127.0.0.1:{server.server_port}"})
        )
        # Only the first, since the next would ask Google itself.
        finding = next(cloud_findings(ghtide.Settings(project_id="acme")))
    assert (finding.status, expected[1] in finding.detail) == (expected[0], True)
