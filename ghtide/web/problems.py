# MOVED: ghtide.web.responses
from ghtide.web.responses import describe as describe
from ghtide.web.responses import describe_error as describe_error
from ghtide.web.responses import handle_errors as handle_errors
