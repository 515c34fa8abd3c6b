# MOVED: ghtide.events.filter
from ghtide.events.filter import name_conditions as name_conditions
from ghtide.events.filter import one_of as one_of
from ghtide.events.filter import one_of_many as one_of_many
from ghtide.events.filter import type_conditions as type_conditions
