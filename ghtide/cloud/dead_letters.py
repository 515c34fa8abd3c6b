"""Lists, replays and discards dead letters."""

from collections.abc import Collection

import pyarrow as pa

from ghtide.cloud import messages
from ghtide.cloud.services import Services
from ghtide.config import Settings
from ghtide.errors import UsageError
from ghtide.stores.firestore.dead_letters import Letter

_LIST = pa.schema(
    {
        "id": pa.string(),
        "failed_at": pa.timestamp("us", "UTC"),
        "type": pa.string(),
        "repo": pa.string(),
        "reason": pa.string(),
    }
)


def dead_letters(settings: Settings) -> pa.Table:
    """Oldest first."""
    rows = [
        {
            "id": letter.id,
            "failed_at": letter.failed_at,
            "type": letter.attributes.get("type"),
            "repo": letter.attributes.get("repository"),
            "reason": letter.reason,
        }
        for letter in _chosen(Services(settings), None)
    ]
    return pa.Table.from_pylist(rows, _LIST)


def dead_letter_data(settings: Settings, ids: Collection[str] | None = None) -> list[bytes]:
    """Their messages, all of them by default."""
    services = Services(settings)
    return list(map(services.dead_letters.data, _chosen(services, ids)))


def replay_dead_letters(settings: Settings, ids: Collection[str] | None = None) -> int:
    """Publishes them again, all of them by default. One that fails again comes back."""
    services = Services(settings)
    chosen = _chosen(services, ids)
    for letter in chosen:
        data, attributes = services.dead_letters.data(letter), letter.attributes
        messages.send(services.topic, services.db, data, attributes, letter.id, None)
        services.topic.confirm()
        services.dead_letters.remove(letter)
    return len(chosen)


def discard_dead_letters(settings: Settings, ids: Collection[str] | None = None) -> int:
    services = Services(settings)
    chosen = _chosen(services, ids)
    for letter in chosen:
        services.dead_letters.remove(letter)
    return len(chosen)


def _chosen(services: Services, ids: Collection[str] | None) -> list[Letter]:
    chosen = [letter for letter in services.dead_letters.all() if ids is None or letter.id in ids]
    if unknown := set(ids or ()) - {letter.id for letter in chosen}:
        raise UsageError(
            f"there is no dead letter {min(unknown)!r}; 'ghtide dead-letters' lists them"
        )
    return sorted(chosen, key=lambda letter: letter.failed_at)
