# MOVED: ghtide.events.times
from ghtide.events.times import Unit as Unit
from ghtide.events.times import floor as floor
from ghtide.events.times import floor_period as floor_period
from ghtide.events.times import following as following
from ghtide.events.times import next_period as next_period
from ghtide.events.times import period_starts as period_starts
from ghtide.events.times import starts as starts
from ghtide.events.times import unit_for as unit_for
