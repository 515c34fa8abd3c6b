# MOVED: ghtide.query.status
from ghtide.query.status import ledger_hours as ledger_hours
