# MOVED: ghtide.feed.pages.state
from ghtide.feed.pages.state import MAX_IDS_IN_MEMORY as MAX_IDS_IN_MEMORY
from ghtide.feed.pages.state import KnownMembers as KnownMembers
from ghtide.feed.pages.state import scratch_database as scratch_database
