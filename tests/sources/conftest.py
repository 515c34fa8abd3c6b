import pytest

from ghtide.events.times import floor_hour, now


@pytest.fixture
def clock(monkeypatch):
    """Moves the time that ghtide sees; it starts at twenty past an hour."""

    class Clock:
        time = floor_hour(now()).replace(minute=20)

    for module in ("sources.hours", "pipeline.planner", "pipeline.run"):
        monkeypatch.setattr(f"ghtide.{module}.now", lambda: Clock.time)
    return Clock
