"""Intervals against Python's sets of the same seconds."""

from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from ghtide.intervals import Intervals, Span

SPANS = st.lists(st.tuples(st.integers(0, 40), st.integers(0, 40)), max_size=6)


def points(spans: Intervals | list[Span]) -> set[int]:
    return {second for start, end in spans for second in range(start, end)}


@settings(derandomize=True, max_examples=300, deadline=None)
@given(SPANS, SPANS, st.integers(0, 40), st.integers(1, 20))
def test_intervals_behave_as_sets_of_seconds(a: list[Span], b: list[Span], start: int, n: int):
    one, other, window = Intervals(a), Intervals(b), set(range(start, start + n))
    assert points(one | other) == points(a) | points(b)
    assert points(one & other) == points(a) & points(b)
    assert points(one - other) == points(a) - points(b)
    assert points(one.within(start, start + n)) == points(a) & window
    assert one.share(start, start + n) == len(points(a) & window) / n
    assert (start in one) == (start in points(a))
    assert one.contains_each(range(41)) == [second in points(a) for second in range(41)]
    assert (one == other) == (points(a) == points(b))


def test_a_set_names_the_hours_that_it_overlaps():
    def at(hour: int, minute: int = 0) -> datetime:
        return datetime(2015, 1, 1, hour, minute, tzinfo=UTC)

    some = Intervals.between(at(1, 30), at(2, 10)) | Intervals.of_hours([at(5), at(6)])
    assert some.hours() == [at(1), at(2), at(5), at(6)]
    assert some.count_hours() == 4
    assert some.times() == [(at(1, 30), at(2, 10)), (at(5), at(7))]
    assert some.hull().times() == [(at(1, 30), at(7))]
