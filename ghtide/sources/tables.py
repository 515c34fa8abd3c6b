# MOVED: ghtide.sources.formats
from ghtide.sources.formats import find_header as find_header
