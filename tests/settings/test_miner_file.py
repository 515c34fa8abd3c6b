"""JA-GHMiner's miner.yml."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import ghtide
from ghtide.config.durations import parse_interval

AS_SHIPPED = """---
miner:
  starting_timestamp:
  ending_timestamp:
  continuously_updated: true
  max_events_number:
  last_update_timestamp:
  schedule_interval: 1h
  keywords:
"""


def load(text, **flags):
    Path("miner.yml").write_bytes(text.encode())
    return ghtide.load_settings("miner.yml", **flags)


@pytest.mark.parametrize(
    "text",
    [
        AS_SHIPPED,
        "miner:",
        "\ufeff" + AS_SHIPPED.replace(":\n  ", ": ~\r\n  ").replace("miner: ~", "miner:"),
    ],
)
def test_empty_values_mean_the_defaults_and_pushes_only(text):
    assert load(text) == ghtide.Settings(types=["push"], follow=True, keywords=load(text).keywords)
    assert not load(text).keywords


def test_every_value():
    settings = load("""
miner:
  starting_timestamp: 1640995200 # 1 January
  ending_timestamp: '1641168000'
  continuously_updated: False
  max_events_number: 1000
  last_update_timestamp: 1641000000.25
  schedule_interval: 1h30m
  keywords:
  KEYWORDS:
    - 'Blockchain'
    - ' DLT '
    - a, b
    - no
    - 1.10
""", port=1)  # fmt: skip
    assert settings.span() == (datetime(2022, 1, 1, tzinfo=UTC), datetime(2022, 1, 3, tzinfo=UTC))
    assert settings.filter().keywords == {"Blockchain", " DLT ", "a, b", "no", "1.10"}
    assert settings.not_before == datetime(2022, 1, 1, 1, 20, tzinfo=UTC)
    assert (settings.once, settings.max_events, settings.interval, settings.port) == (
        True,
        1000,
        "1h30m",
        1,
    )


def test_an_end_alone_means_the_last_hour_before_it():
    start, end = load("miner: {ending_timestamp: 1641168000, max_events_number: 0}").span()
    assert end - start == timedelta(hours=1)
    assert load("miner: {ending_timestamp: 4102444800}").span() == (None, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "one section, 'miner:'"),
        ("miner:\nkeywords: a", "indented"),
        ("miner: [a", "not YAML"),
        ("miner:\n\tkeywords: a", "not YAML"),
        ("miner: {keyword: a}", "did you mean 'keywords'"),
        ("miner: {keywords: [{fix: it}]}", "in quotes"),
        (
            "miner: {starting_timestamp: soon}",
            "starting_timestamp in miner.yml: 'soon' is not a date",
        ),
        ("miner: {starting_timestamp: 1641168000, ending_timestamp: 1640995200}", "must be before"),
        ("miner: {continuously_updated: maybe}", "neither true nor false"),
        ("miner: {max_events_number: -5}", "not a whole number"),
        ("miner: {schedule_interval: often}", "not an interval"),
        ("miner: {schedule_interval: 1M}", "ambiguous"),
        ("miner: {schedule_interval: 0h}", "between a second and a year"),
        ("miner: {schedule_interval: [1h]}", "one value"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(ghtide.UsageError, match=cause):
        load(text)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("30m", 30),
        ("1h", 60),
        ("1H", 60),
        ("1d", 1440),
        ("1h30m", 90),
        ("1.5h", 90),
        ("1 hour 5 Min", 65),
        ("30s", 0.5),
        ("2w", 20160),
    ],
)
def test_intervals(text, minutes):
    assert parse_interval(text) == timedelta(minutes=minutes)
