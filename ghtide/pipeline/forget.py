"""Erases a person."""

from ghtide.config import FIRESTORE, Settings
from ghtide.events.names import parse_login
from ghtide.stores.erasure import Erasure


def forget(login: str, settings: Settings) -> Erasure:
    """Removes a person from the store, and keeps them out.

    The result is the number of events removed. Its `removed` has the count of every kind.
    """
    login = parse_login(login)
    if settings.store == FIRESTORE:
        from ghtide.cloud.services import Services
        from ghtide.stores.firestore import erasure

        return erasure.forget(Services(settings).db, login)

    from ghtide.stores.lake import deletion
    from ghtide.stores.lake.table import Lake
    from ghtide.stores.lake.writer import open_writer

    with open_writer(Lake.open(settings.store)) as writer:
        return deletion.forget(writer, login)
