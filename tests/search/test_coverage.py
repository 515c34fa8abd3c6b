"""A search shades, and warns of, every period whose text the lake may lack."""

from datetime import UTC, datetime

import pytest

import ghtide
from tests.metrics.histories import archived, copy, entry, load, read_hour, record
from tests.support.cli import run
from tests.support.events import HOUR_0, whole_hour, write_hour

LAKE = ghtide.Settings(repos=["acme/app"])
YEAR = 365 * 1440


def trend(text, place, by, settings=LAKE):
    rows = ghtide.count_matches(text, settings, within=[place], by=by).to_pylist()
    return [(row["count"], row["incomplete"]) for row in rows]


def warned(caplog):
    return " ".join(one.message for one in caplog.records if one.levelname == "WARNING")


def test_without_a_range_the_years_that_were_never_read_are_incomplete(caplog):
    load(record(500, -2 * YEAR))
    read_hour(archived(5, "Issues", "opened", issue=copy(900, 5)), whole=True)
    caplog.clear()
    assert trend("Item", "title", "year") == [(1, True), (0, True), (1, True)]
    assert "hours never read (between 2014-05-02T00:00:00Z and 2016-05-01T00" in warned(caplog)
    assert trend("Item 900", "title", "hour") == [(1, False)]


def test_a_fetched_history_has_the_texts_of_its_own_repository_only(caplog):
    said = entry(YEAR, "commented", body="Item fixed")
    load(record(1, -2 * YEAR, said), record(2, 0))
    assert trend("Item", "title", "year") == [(1, False), (0, False), (1, False)]
    assert "never read" not in warned(caplog)
    assert "only from events" in warned(caplog)
    assert trend("Item", "comment", "year") == [(1, True)]  # the dump ends within that year
    for wider in ([], ["acme"], ["acme/app", "acme/lib"]):
        assert all(gap for _, gap in trend("Item", "title", "year", LAKE.replace(repos=wider)))
    assert all(gap for _, gap in trend("Item", "all", "year"))


@pytest.mark.parametrize(
    ("place", "lacks_text"),
    [("comment", True), ("title", True), ("body", True), ("release", False)],
)
def test_events_of_2014_lack_the_text_of_issues_and_comments(caplog, place, lacks_text):
    hour = datetime(2014, 2, 15, 8, tzinfo=UTC)
    bare = archived(hour, "IssueComment", None, issue_id=5, comment_id=6)
    run(write_hour([bare, *whole_hour(hour)], hour.replace(hour=0)))  # named in Pacific time
    caplog.clear()
    assert trend("nothing", place, "hour") == [(0, lacks_text)]
    assert ("do not carry the text" in warned(caplog)) == lacks_text


def test_each_kind_of_text_is_judged_by_the_types_that_carry_it():
    opened = archived(5, "Issues", "opened", issue=copy(9, 5, body="Item"))
    carriers = ["IssuesEvent", "PullRequestEvent", "DiscussionEvent"]
    run(write_hour([opened, *whole_hour(HOUR_0)], HOUR_0), types=carriers)
    assert trend("Item", "body", "hour") == [(1, False)]
    assert trend("Item", "comment", "hour") == [(0, True)]


def test_titles_of_pull_requests_are_missing_from_trimmed_events(caplog):
    hour = datetime(2025, 11, 3, tzinfo=UTC)
    read_hour(archived(hour, "PullRequest", "opened", number=7), hour=hour)
    assert trend("Item", "title", "hour") == [(0, True)]
    assert "carry no title or body" in warned(caplog)
