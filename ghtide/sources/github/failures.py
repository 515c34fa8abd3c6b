# MOVED: ghtide.sources.github.responses
from ghtide.sources.github.responses import BadTokenError as BadTokenError
from ghtide.sources.github.responses import GoneError as GoneError
from ghtide.sources.github.responses import PrivateError as PrivateError
from ghtide.sources.github.responses import StopError as StopError
from ghtide.sources.github.responses import UnanswerableError as UnanswerableError
