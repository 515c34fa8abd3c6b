# MOVED: ghtide.query.sql
from ghtide.query.sql import export as export
from ghtide.query.sql import stream_export as stream_export
