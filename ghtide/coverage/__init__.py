"""What the ledger knows, and what it lacks: the one account behind every plan and warning."""

from ghtide.coverage.messages import NO_MESSAGES as NO_MESSAGES
from ghtide.coverage.messages import filtered_blindly as filtered_blindly
