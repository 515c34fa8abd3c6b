"""Looks at what a project already has: what can be adopted, and what is in the way."""

from typing import Any

import msgspec

from deploy import log
from deploy.choices import Choices
from deploy.cloud import Cloud
from ghtide.config import Settings
from ghtide.errors import UsageError

# All that ghtide writes to. Index exemptions go by a collection's name, at any depth.
_COLLECTIONS = ["events", "parts", "dead_letters", "ledger", "published", "finished"]
_COLLECTIONS += ["tallies", "filters", "polls", "state"]
_OFFER = "give ghtide a database of its own with FIRESTORE_DATABASE=ghtide (it has no free tier)"


class Found(msgspec.Struct):
    """What the project has already, by the names in infra/variables.tf."""

    foreign_topic: bool = False
    database_exists: bool = False
    existing_indexes: dict[str, str] = {}


def survey(cloud: Cloud, choices: Choices, deployed: Choices | None) -> Found:
    """Finds the topic and database that exist already. An API that is off has none."""
    found, settings = Found(), choices.settings
    if "pubsub" in cloud.apis:
        found.foreign_topic = _shares_topic(cloud, settings)
    database = settings.firestore_database
    if "firestore" in cloud.apis and _has_database(cloud, database):
        if not (deployed and deployed.settings.firestore_database == database):
            _check_for_other_data(cloud, database)
            log.info("adopting the database %r, whose own settings stay as they are", database)
        found.database_exists, found.existing_indexes = True, _indexes(cloud, database)
    return found


def _shares_topic(cloud: Cloud, settings: Settings) -> bool:
    """Whether the topic is someone else's. Their subscription is refused: we would drain it."""
    topic, subscription = settings.pubsub_topic_id, settings.pubsub_subscription_id
    topics, subscriptions = _foreign(cloud, "topics"), _foreign(cloud, "subscriptions")
    in_the_way = {
        "topic": topics & {f"{topic}-dead-letters"},
        "subscription": subscriptions & {subscription, f"{subscription}-dead-letters"},
    }
    for kind, taken in in_the_way.items():
        if taken:
            variable = f"PUBSUB_{kind.upper()}_ID"
            raise UsageError(
                f"the {kind} {min(taken)!r} exists and is not ghtide's; choose another {variable}"
            )
    if topic in topics:
        log.info("sharing the topic %r; what others publish there will be dead letters", topic)
    return topic in topics


def _foreign(cloud: Cloud, kind: str) -> set[str]:
    return {
        _id(one)
        for one in cloud.ask("pubsub", kind, "list")
        if one.get("labels", {}).get("managed-by") != "ghtide"
    }


def _has_database(cloud: Cloud, name: str) -> bool:
    databases = {_id(one): one for one in cloud.ask("firestore", "databases", "list")}
    database = databases.get(name)
    if not database:
        return False
    if database.get("type") != "FIRESTORE_NATIVE":
        raise UsageError(f"the database {name!r} is in Datastore mode; {_OFFER}")
    if database.get("databaseEdition") == "ENTERPRISE":
        raise UsageError(f"the database {name!r} is of the Enterprise edition; {_OFFER}")
    return True


def _check_for_other_data(cloud: Cloud, database: str) -> None:
    """Refuses a database in which ghtide would turn off another application's indexes."""
    documents = f"v1/projects/{cloud.project}/databases/{database}/documents"
    position = cloud.request("firestore", f"{documents}/state/position")
    if position and "json" in position.get("fields", {}):
        return  # an earlier ghtide's
    for collection in _COLLECTIONS:
        query = {"from": [{"collectionId": collection, "allDescendants": True}], "limit": 1}
        results = cloud.request("firestore", f"{documents}:runQuery", {"structuredQuery": query})
        if any("document" in result for result in results or ()):
            raise UsageError(
                f"the database {database!r} has a collection {collection!r} that is not ghtide's; "
                + _OFFER
            )


def _indexes(cloud: Cloud, database: str) -> dict[str, str]:
    """Lists the events' indexes. A teardown leaves them, and creating one twice is an error."""
    listed = cloud.ask("firestore", "indexes", "composite", "list", f"--database={database}")
    return {
        _spelled(one["fields"]): one["name"]
        for one in listed
        if "/collectionGroups/events/" in one["name"] and one["queryScope"] == "COLLECTION"
    }


def _spelled(fields: list[dict[str, str]]) -> str:
    """Spells an index as infra/indexes.tf does. Firestore adds the document's name to each."""
    suffixes = {"ASCENDING": "", "DESCENDING": " desc"}
    return ", ".join(
        field["fieldPath"] + suffixes.get(field.get("order", ""), " contains")
        for field in fields
        if field["fieldPath"] != "__name__"
    )


def _id(resource: dict[str, Any]) -> str:
    return str(resource["name"].rpartition("/")[2])
