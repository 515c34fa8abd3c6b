"""Lengths of time as people write them: 30m, 1h30m, 1d."""

import re
from datetime import timedelta

from ghtide.errors import UsageError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) ?([smhdw])(?:ec(?:ond)?|in(?:ute)?|(?:ou)?r|ay|eek|)s? ?")
_LONGEST = timedelta(days=366)


def parse_interval(text: str) -> timedelta:
    written = text.strip().lower()
    if re.search(r"\dM(?![A-Za-z])", text):  # months, to JA-GHMiner's scheduler
        raise UsageError(
            f"the interval {text!r} is ambiguous; write minutes as 30m, a month as 30d"
        )
    if _PART.sub("", written) or written.endswith("ms") or not written:
        raise UsageError(f"{text!r} is not an interval; write one like 30m, 1h, 1h30m or 1d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in _PART.findall(written))
    if not 1 <= seconds <= _LONGEST.total_seconds():
        raise UsageError(f"the interval {text!r} must be between a second and a year")
    return timedelta(seconds=seconds)
