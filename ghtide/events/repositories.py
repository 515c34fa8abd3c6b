# MOVED: ghtide.events.names
from ghtide.events.names import Choice as Choice
from ghtide.events.names import Meaning as Meaning
from ghtide.events.names import Repository as Repository
from ghtide.events.names import Sighting as Sighting
from ghtide.events.names import is_listed as is_listed
from ghtide.events.names import meanings_of as meanings_of
from ghtide.events.names import owner_of as owner_of
