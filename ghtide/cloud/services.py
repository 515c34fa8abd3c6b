"""A project's collections in Firestore, and its topic. Nothing connects until it is used."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from ghtide.stores.firestore.database import Database
from ghtide.stores.firestore.dead_letters import DeadLetters
from ghtide.stores.firestore.events import EventStore
from ghtide.stores.firestore.hours import HourLedger
from ghtide.stores.firestore.polls import Polls
from ghtide.stores.firestore.state import State

if TYPE_CHECKING:
    from ghtide.cloud.pubsub import Topic


class Services:
    """What the extractor, the processor and their commands use of Google Cloud."""

    def __init__(
        self,
        project: str,
        db: Database,
        retention_days: int | None,
        open_topic: Callable[[], "Topic"],
    ) -> None:
        self.project, self.db, self._open_topic = project, db, open_topic
        self.events = EventStore(db, retention_days)
        self.hours = HourLedger(db)
        self.state = State(db)
        self.polls = Polls(db)
        self.dead_letters = DeadLetters(db)

    @cached_property
    def topic(self) -> "Topic":
        """The topic that events are published to."""
        return self._open_topic()
