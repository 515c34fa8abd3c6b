# MOVED: ghtide.web.responses
from ghtide.web.responses import MEDIA_TYPES as MEDIA_TYPES
from ghtide.web.responses import PROBLEMS as PROBLEMS
from ghtide.web.responses import Problem as Problem
