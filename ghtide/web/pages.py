# MOVED: ghtide.web.responses
from ghtide.web.responses import render as render
