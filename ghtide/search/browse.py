# MOVED: ghtide.search.paging
from ghtide.search.paging import page_of_events as page_of_events
