"""`ghtide publish` and `ghtide replicate`. Each imports only its own half."""

from argparse import Namespace

from ghtide.config import Settings
from ghtide.feed.pages.layout import Layout


def publish(settings: Settings, arguments: Namespace) -> None:
    from ghtide.feed.publish import publish

    publish(arguments.folder, settings, _layout(arguments), arguments.title)


def replicate(_: Settings, arguments: Namespace) -> None:
    from ghtide.feed.replicate import replicate

    replicate(arguments.url, arguments.folder, _layout(arguments), arguments.timeout)


def _layout(given: Namespace) -> Layout:
    return Layout(given.strategy, given.property_path, given.page_size, given.base_url)
