# MOVED: ghtide.config.durations
from ghtide.config.durations import parse_interval as parse_interval
