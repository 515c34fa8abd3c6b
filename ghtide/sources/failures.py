# MOVED: ghtide.io.errors
from ghtide.io.errors import CorruptError as CorruptError
from ghtide.io.errors import DamagedError as DamagedError
from ghtide.io.errors import ForbiddenError as ForbiddenError
from ghtide.io.errors import NotFoundError as NotFoundError
from ghtide.io.errors import RefusedError as RefusedError
from ghtide.io.errors import StalledError as StalledError
