# MOVED: ghtide.web.dependencies
from ghtide.web.dependencies import Paged as Paged
from ghtide.web.dependencies import Search as Search
from ghtide.web.dependencies import Selection as Selection
