"""The architecture page names real code, and says what import-linter enforces."""

import ast
import re
import tomllib
from functools import cache

from devtools.emulators import ROOT

PACKAGE = ROOT / "ghtide"
PAGE = (ROOT / "docs/architecture.md").read_text(encoding="utf-8")
PACKAGES = {path.stem for path in PACKAGE.glob("[a-z]*") if path.suffix != ".typed"}


@cache
def defined_in(file):
    """The file's classes and functions, and its methods as `Class.method`."""
    names = set()
    for node in ast.parse(file.read_bytes()).body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef):
            methods = [one.name for one in node.body if isinstance(one, ast.FunctionDef)]
            names |= {node.name, *(f"{node.name}.{method}" for method in methods)}
    return names


def unknown_in(line):
    """What a line has in backticks that does not exist. A table row's names are in its files."""
    quoted = re.findall(r"`([^`]+)`", line)
    paths = {
        text: ROOT / text if (ROOT / text).exists() else PACKAGE / text
        for text in quoted
        if "/" in text or text.endswith(".py")
    }
    if missing := [text for text, path in paths.items() if not path.exists()]:
        return missing
    names = [text for text in quoted if text not in paths and text not in PACKAGES]
    files = list(paths.values() if paths and line.startswith("|") else PACKAGE.rglob("*.py"))
    return [name for name in names if not any(name in defined_in(file) for file in files)]


def test_every_file_and_name_on_the_page_exists():
    assert [text for line in PAGE.splitlines() for text in unknown_in(line)] == []


def test_the_table_has_the_linters_layers_and_every_package():
    table = PAGE.partition("## Layers")[2]
    rows = [re.findall(r"\w+", cell) for cell in re.findall(r"^\| (`.*?) \|", table, re.MULTILINE)]
    linter = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    assert rows == [re.findall(r"\w+", layer) for layer in linter["contracts"][0]["layers"]]
    assert {name for row in rows for name in row} == PACKAGES
