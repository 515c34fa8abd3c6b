"""The real pipeline on made-up hours."""

from datetime import UTC, datetime
from pathlib import Path

from ghtide.config import Settings
from ghtide.demo.made_up import write_hour
from ghtide.errors import UsageError
from ghtide.events.times import HOUR, hours_between

START = datetime(2015, 3, 2, 9, tzinfo=UTC)
END = START + 6 * HOUR
_LACKING = START + 3 * HOUR  # as some hours of the real archive are


def run_demo(store: str | Path) -> Settings:
    """Fills a lake, and gives the settings that read it."""
    from ghtide.demo.history import add_history
    from ghtide.demo.people import add_people
    from ghtide.pipeline.local import run
    from ghtide.stores.lake.metadata import read_ledger
    from ghtide.stores.lake.root import lake_root
    from ghtide.stores.lake.table import Lake

    source = lake_root(store).home / "_made-up-hours"
    lake = Lake.find(store)
    if lake and any(
        Path(r.source).name != source.name for r in read_ledger(lake.snapshot).receipts
    ):
        raise UsageError(f"{str(store)!r} holds real events; give the demo another --store")
    source.mkdir(parents=True, exist_ok=True)
    for hour in hours_between(START, END):
        if hour != _LACKING:
            write_hour(source, hour, events=3000)
    settings = Settings(store=store, source=source, start=START, end=END)
    run(settings)
    add_history(store, str(source), END)
    add_people(store, str(source), END)
    return settings
