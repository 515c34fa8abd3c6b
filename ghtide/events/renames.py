# MOVED: ghtide.events.filter
from ghtide.events.filter import Name as Name
from ghtide.events.filter import all_identified as all_identified
from ghtide.events.filter import follow as follow
from ghtide.events.filter import renames as renames
from ghtide.events.filter import unmatched as unmatched
