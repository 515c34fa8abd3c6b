"""Renders the stream's description, the Atom feed and the index page of a published lake."""

import logging
from collections.abc import Sequence
from datetime import datetime

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from pyoxigraph import Literal

from ghtide.feed.activities import Activity
from ghtide.feed.pages.folder import SIGNATURE, Folder
from ghtide.feed.rdf.graph import time_literal
from ghtide.wording import counted

log = logging.getLogger(__name__)

COLLECTION = "<root.ttl#stream>"

_templates = Environment(
    loader=PackageLoader("ghtide.feed"),
    autoescape=select_autoescape(),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_templates.filters["time"] = lambda time: time_literal(time).value


def description(title: str) -> str:
    """The Turtle that describes a published lake's stream in its root page."""
    return _templates.get_template("stream.ttl").render(title=Literal(title))


def write_site(
    folder: Folder,
    newest_first: Sequence[Activity],
    *,
    id: str,
    title: str,
    members: int,
    updated: datetime,
    base_url: str | None,
) -> None:
    """Writes atom.xml and index.html, unless files of someone else have those names."""
    for name in ("atom.xml", "index.html"):
        if not folder.is_free(name):
            log.warning("leaving %s as it is, since ghtide did not write it", folder.root / name)
            continue
        text = _templates.get_template(name).render(
            signature=SIGNATURE,
            id=id,
            title=title,
            count=counted(members, "event"),
            updated=updated,
            base_url=base_url or "",
            activities=newest_first,
        )
        folder.write(name, text)
