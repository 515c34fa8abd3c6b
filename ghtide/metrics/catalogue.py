"""The ready-made metrics: their names, what they mean, and what each needs to be complete."""

from typing import Literal, NamedTuple

from ghtide.metrics.needs import CLOSINGS, LABELS, OPENINGS, RELEASES, REVIEWS, TALK, Need

WITH_OPEN = "_with_open"
IN_LABEL = "median_hours_in_label"


class Metric(NamedTuple):
    name: str
    meaning: str
    need: Need
    reach: Literal["period", "past", "future"] = "period"
    """Whether it also rests on all that came before its period, or after."""
    is_count: bool = False
    of_merges: bool = False


def _wait(name: str, meaning: str, need: Need, of_merges: bool = False) -> list[Metric]:
    estimate = f"{meaning}, estimated with those still waiting"
    return [
        Metric(name, meaning, need, of_merges=of_merges),
        Metric(name + WITH_OPEN, estimate, need, "future", of_merges=of_merges),
    ]


METRICS = [
    Metric("issues_opened", "Issues opened", OPENINGS, is_count=True),
    Metric("issues_closed", "Issues closed", CLOSINGS, is_count=True),
    Metric("pulls_opened", "Pull requests opened", OPENINGS, is_count=True),
    Metric("pulls_merged", "Pull requests merged", CLOSINGS, is_count=True, of_merges=True),
    Metric("pulls_declined", "Pull requests closed unmerged", CLOSINGS, "period", True, True),
    Metric("open_issues", "Open issues", CLOSINGS, "past", is_count=True),
    Metric("open_pulls", "Open pull requests", CLOSINGS, "past", is_count=True),
    Metric("median_days_open_issues", "Median age of open issues, in days", CLOSINGS, "past"),
    Metric("median_days_open_pulls", "Median age of open pull requests, in days", CLOSINGS, "past"),
    *_wait("median_hours_to_merge", "Median hours to merge", CLOSINGS, of_merges=True),
    *_wait("median_hours_to_close_issues", "Median hours to close an issue", CLOSINGS),
    *_wait("median_hours_to_close_pulls", "Median hours to close a pull request", CLOSINGS),
    *_wait("median_hours_to_first_response_issues", "Median hours to answer an issue", TALK),
    *_wait("median_hours_to_first_response_pulls", "Median hours to answer a pull request", TALK),
    Metric("reviews", "Reviews", REVIEWS, is_count=True),
    Metric("reviewers", "Reviewers", REVIEWS, is_count=True),
    Metric("reviews_per_reviewer", "Reviews for each reviewer", REVIEWS),
    Metric("top_reviewer_share", "The busiest reviewer's share of reviews", REVIEWS),
    Metric("contributors", "Contributors", TALK, is_count=True),
    Metric("new_contributors", "New contributors", TALK, "past", is_count=True),
    Metric("returning_contributors", "Returning contributors", TALK, "past", is_count=True),
    Metric("bus_factor", "Fewest authors of half the merges", CLOSINGS, of_merges=True),
    Metric("releases", "Releases", RELEASES, is_count=True),
    Metric("median_days_between_releases", "Median days between releases", RELEASES),
    Metric(IN_LABEL, "Median hours in a label", LABELS),
]
OF_PULL_CLOSINGS = frozenset(
    {
        "pulls_declined",
        "open_pulls",
        "median_days_open_pulls",
        "median_hours_to_close_pulls",
        "median_hours_to_close_pulls" + WITH_OPEN,
        "median_hours_to_merge" + WITH_OPEN,
        "median_hours_to_first_response_pulls" + WITH_OPEN,
        IN_LABEL,
    }
)
"""The metrics that depend on when unmerged pull requests were closed."""
BY_NAME = {metric.name: metric for metric in METRICS}
