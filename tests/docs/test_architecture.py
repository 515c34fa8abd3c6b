"""The architecture page says what import-linter enforces."""

import re
import tomllib

from devtools.emulators import ROOT


def test_the_table_has_the_linters_layers_and_every_package():
    page = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"^\| (`.*?) \|", page, re.MULTILINE)]
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    assert rows == [re.findall(r"\w+", layer) for layer in linter["contracts"][0]["layers"]]
    packages = {path.stem for path in (ROOT / "ghtide").glob("[a-z]*") if path.suffix != ".typed"}
    assert {name for row in rows for name in row} == packages
