"""Lays out charts over time. `chart.html` draws them as SVG, so they need no script."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Literal, NamedTuple

_MOST_LABELS = 4
_LINES = 4
_LEAST_LOGARITHMIC = 0.1


class Period(NamedTuple):
    """A step of a chart's time axis. An incomplete one is shaded."""

    label: str
    incomplete: bool = False
    href: str | None = None


class Series(NamedTuple):
    """One line of a chart, or one colour of its bars."""

    name: str
    values: Sequence[float | None]
    """One for each period. `None` is unknown, and is not drawn as zero."""
    coverage: Sequence[str] = ()
    """The status of each value, where the series of one period can differ in that."""

    def describe(self, position: int, period: Period) -> str:
        """The value of a period in words, for its tooltip."""
        value = self.values[position]
        status = self.coverage[position] if self.coverage else None
        if value is None and (status == "complete" or not period.incomplete):
            return "none"
        return f"{figure(value)} (incomplete)" if status == "incomplete" else figure(value)


class Chart(NamedTuple):
    """A chart over time. As drawn, each period is 1 wide and the scale is 100 high."""

    title: str
    periods: Sequence[Period]
    series: Sequence[Series]
    style: Literal["bars", "lines"] = "bars"
    logarithmic: bool = False
    """For waiting times, of which one long one would flatten all the others."""

    @property
    def known(self) -> list[float]:
        """The values of all series that are not unknown."""
        return [value for one in self.series for value in one.values if value is not None]

    @property
    def ticks(self) -> list[float]:
        """Round values, from the top of the scale down."""
        return _powers_of_ten(self.known) if self.logarithmic else _even_steps(self.known)

    @property
    def labels(self) -> list[str]:
        """The axis labels: of the first and the last period, and evenly spaced ones between."""
        last = len(self.periods) - 1
        gaps = max((n for n in range(1, _MOST_LABELS) if last % n == 0 and n <= last), default=0)
        return [self.periods[last * n // (gaps or 1)].label for n in range(gaps + 1)]

    def outlines(self) -> list[str]:
        """An SVG path for each series."""
        if self.style == "bars":
            return [self._bars(heights, number) for number, heights in enumerate(self._heights())]
        return [_path(_stretches(heights)) for heights in self._heights()]

    def dots(self) -> list[str]:
        """For each series, a path of the values that have no neighbour to draw a line to."""
        return [
            _path(points * 2 for points in _stretches(heights) if len(points) == 1)
            for heights in self._heights()
        ]

    def _heights(self) -> list[list[float | None]]:
        top, *_, bottom = self.ticks

        def height(value: float) -> float:
            if self.logarithmic:
                return 100 * math.log(max(value, bottom) / bottom, top / bottom)
            return 100 * value / top

        return [[None if v is None else height(v) for v in one.values] for one in self.series]

    def _bars(self, heights: list[float | None], number: int) -> str:
        width = 0.8 / len(self.series)
        return "".join(
            f"M{place + 0.1 + number * width:.3f},100v-{max(height, 0.6):.2f}h{width:.3f}V100z"
            for place, height in enumerate(heights)
            if height
        )


def _even_steps(values: list[float]) -> list[float]:
    rough = max(values, default=0) / _LINES or 1 / _LINES
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    if all(value == int(value) for value in values):
        step = max(step, 1)
    return [step * line for line in range(math.ceil(rough * _LINES / step), -1, -1)]


def _powers_of_ten(values: list[float]) -> list[float]:
    exponents = [math.log10(max(value, _LEAST_LOGARITHMIC)) for value in values] or [0]
    bottom = math.floor(min(exponents))
    top = max(math.ceil(max(exponents)), bottom + 1)
    return [10.0**exponent for exponent in range(top, bottom - 1, -1)]


def _stretches(heights: list[float | None]) -> list[list[str]]:
    """The points of each run of known values."""
    points = [None if y is None else f"{x + 0.5},{100 - y:.2f}" for x, y in enumerate(heights)]
    return [list(filter(None, run)) for is_known, run in groupby(points, bool) if is_known]


def _path(stretches: Iterable[list[str]]) -> str:
    return "".join("M" + "L".join(points) for points in stretches)


def figure(value: float | None) -> str:
    """A value as a chart or a table shows it."""
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
