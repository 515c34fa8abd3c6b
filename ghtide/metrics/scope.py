# MOVED: ghtide.metrics.series
from ghtide.metrics.series import Scope as Scope
