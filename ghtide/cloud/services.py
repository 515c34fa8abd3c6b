"""Wires settings to Google's services. Nothing connects until it is used."""

from functools import cached_property
from typing import TYPE_CHECKING

from ghtide.config import Settings
from ghtide.stores.firestore.database import Database
from ghtide.stores.firestore.dead_letters import DeadLetters
from ghtide.stores.firestore.events import EventStore
from ghtide.stores.firestore.hours import HourLedger
from ghtide.stores.firestore.polls import Polls
from ghtide.stores.firestore.state import State

if TYPE_CHECKING:
    from ghtide.cloud.pubsub import Topic


class Services:
    """The collections in Firestore, and the topic, of one project."""

    def __init__(self, settings: Settings) -> None:
        self.settings, self.project = settings, settings.project()
        self.patience = settings.timeouts().retry
        self.db = Database(self.project, settings.firestore_database, self.patience)
        self.events = EventStore(self.db, settings.retention_days)
        self.hours = HourLedger(self.db)
        self.state = State(self.db)
        self.polls = Polls(self.db)
        self.dead_letters = DeadLetters(self.db)

    @cached_property
    def topic(self) -> "Topic":
        from ghtide.cloud.pubsub import Topic

        path = f"projects/{self.project}/topics/{self.settings.pubsub_topic_id}"
        return Topic(path, self.settings.batch_size, self.patience)
