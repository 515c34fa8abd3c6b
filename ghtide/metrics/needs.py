# MOVED: ghtide.metrics.catalogue
from ghtide.metrics.catalogue import RELEASE_TYPES as RELEASE_TYPES
from ghtide.metrics.catalogue import TALK_TYPES as TALK_TYPES
