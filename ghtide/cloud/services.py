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
    from ghtide.sources.bigquery import BigQuery


class Services:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.project = settings, settings.project()
        self.patience = 3 * settings.patience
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

    @cached_property
    def bigquery(self) -> "BigQuery":
        from ghtide.sources.bigquery import BigQuery

        settings = self.settings
        use_sql, cap = settings.bigquery_read == "sql", int(settings.max_query_gb * 1e9)
        return BigQuery(self.project, settings.bigquery_dataset, use_sql, cap)
