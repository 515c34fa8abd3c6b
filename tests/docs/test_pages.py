"""Checks that hold for all the docs."""

import re

import pytest

import ghtide
from devtools.emulators import ROOT
from devtools.generate import generated
from tests.support.docs import FENCE

PAGES = [
    "README.md",
    "CHANGELOG.md",
    *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md")),
]


def text_of(path):
    return (ROOT / path).read_text(encoding="utf-8")


def test_generated_files_are_current():
    assert [path for path, text in generated().items() if text != text_of(path)] == [], "make docs"


def test_every_example_is_taken_by_a_test():
    tests = "".join(map(text_of, ROOT.glob("tests/**/*.py")))
    taken = set(re.findall(r'examples\("([\w/.]+)", "(\w+)"\)(?!\[)', tests))
    shown = {(page, language) for page in PAGES for language, _ in FENCE.findall(text_of(page))}
    # A block that names no language is a diagram.
    assert sorted(one for one in shown - taken if one[1]) == []


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    prose = FENCE.sub("", text_of(page))
    assert "```" not in prose, "an indented example would not be tested"
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose)
    paths = (((ROOT / page).parent / target if target else ROOT / page, to) for target, to in links)
    assert [(path.name, to) for path, to in paths if not exists(path, to)] == []


def exists(path, anchor):
    if not (anchor and path.exists()):
        return path.exists()
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", text_of(path)), re.MULTILINE)
    return anchor in [re.sub(r"[^\w -]", "", one.lower()).replace(" ", "-") for one in headings]


def test_the_readme_leads_to_every_page():
    assert [page for page in PAGES[2:] if f"]({page})" not in text_of("README.md")] == []


def test_every_public_name_is_typed_documented_and_importable():
    typed = re.findall(r"from \S+ import \w+ as (\w+)", text_of("ghtide/__init__.pyi"))
    assert sorted(typed) == ghtide.__all__
    assert {"run", "Settings", *typed} <= set(dir(ghtide))
    assert not hasattr(ghtide, "rnu")
    page = text_of("docs/python.md")
    assert [name for name in ghtide.__all__ if not re.search(rf"[`. ]{name}[`(]", page)] == []
    assert all(getattr(ghtide, name) for name in ghtide.__all__)
