# MOVED: ghtide.web.dependencies
from ghtide.web.dependencies import Site as Site
from ghtide.web.dependencies import ThisSite as ThisSite
