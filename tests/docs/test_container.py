import json

import yaml

from devtools.emulators import ROOT
from ghtide.cli.main import build_parser
from ghtide.config import load_settings


def test_the_containers_command_and_config_are_valid_and_its_ports_private():
    service = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["ghtide"]
    entry = json.loads((ROOT / "Dockerfile").read_text().partition("ENTRYPOINT")[2])
    parsed = build_parser()[0].parse_args(entry[1:] + service["command"])
    assert service["ports"] == [
        f"127.0.0.1:${{{port}}}:{parsed.port}" for port in ("PORT:-4567", "UI_PORT:-4568")
    ]
    assert parsed.config == service["volumes"][1]["target"]
    assert load_settings(ROOT / "examples/miner.yml").filter().types == {"PushEvent"}
