# MOVED: ghtide.stores.base
from ghtide.stores.base import FEED as FEED
