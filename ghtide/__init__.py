"""ghtide follows GitHub's public events for the repositories you care about."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.2.0"

if TYPE_CHECKING:
    from ghtide.cloud.cost import cost as cost
    from ghtide.cloud.dead_letters import dead_letters as dead_letters
    from ghtide.cloud.dead_letters import discard_dead_letters as discard_dead_letters
    from ghtide.cloud.dead_letters import replay_dead_letters as replay_dead_letters
    from ghtide.cloud.extract import extract as extract
    from ghtide.cloud.process import process as process
    from ghtide.config import Settings as Settings
    from ghtide.config import load_settings as load_settings
    from ghtide.demo import run_demo as run_demo
    from ghtide.enrichment.jobs import enrich as enrich
    from ghtide.enrichment.jobs import enrich_commits as enrich_commits
    from ghtide.enrichment.jobs import enrich_events as enrich_events
    from ghtide.enrichment.jobs import enrich_history as enrich_history
    from ghtide.enrichment.jobs import enrich_profiles as enrich_profiles
    from ghtide.errors import GhtideError as GhtideError
    from ghtide.errors import TransientError as TransientError
    from ghtide.errors import UsageError as UsageError
    from ghtide.events.event import Commit as Commit
    from ghtide.events.event import Event as Event
    from ghtide.feed.pages.layout import Layout as Layout
    from ghtide.feed.publish import publish as publish
    from ghtide.feed.replicate import replicate as replicate
    from ghtide.metrics.count import Count as Count
    from ghtide.metrics.count import count as count
    from ghtide.metrics.health import health as health
    from ghtide.metrics.influx import Influx as Influx
    from ghtide.metrics.plugins import run_plugins as run_plugins
    from ghtide.metrics.sink import write_health as write_health
    from ghtide.metrics.sink import write_series as write_series
    from ghtide.pipeline.forget import forget as forget
    from ghtide.pipeline.hooks import DROP as DROP
    from ghtide.pipeline.hooks import HookResult as HookResult
    from ghtide.pipeline.hooks import Processor as Processor
    from ghtide.pipeline.local import run as run
    from ghtide.pipeline.plan import plan as plan
    from ghtide.query.caught import caught as caught
    from ghtide.query.export import export as export
    from ghtide.query.sql import sql as sql
    from ghtide.query.status import status as status
    from ghtide.query.verify import verify as verify
    from ghtide.rankings.importing import import_file as import_file
    from ghtide.rankings.places.geocoder import geocode as geocode
    from ghtide.rankings.queries import languages as languages
    from ghtide.rankings.queries import rank as rank
    from ghtide.rankings.queries import rank_user as rank_user
    from ghtide.search.ask import count_matches as count_matches
    from ghtide.search.ask import search_text as search_text
    from ghtide.setup.doctor import doctor as doctor
    from ghtide.setup.init import init as init
    from ghtide.web.rankings.static_site import write_site as write_site
    from ghtide.web.server import serve as serve

# Each name is imported on first use, so that nobody pays for a half that they do not run.
_MODULES = {
    "setup.doctor": ["doctor"],
    "demo": ["run_demo"],
    "errors": ["GhtideError", "TransientError", "UsageError"],
    "events.event": ["Commit", "Event"],
    "feed.pages.layout": ["Layout"],
    "feed.publish": ["publish"],
    "feed.replicate": ["replicate"],
    "metrics.count": ["Count", "count"],
    "metrics.health": ["health"],
    "metrics.influx": ["Influx"],
    "metrics.plugins": ["run_plugins"],
    "metrics.sink": ["write_health", "write_series"],
    "cloud.cost": ["cost"],
    "cloud.extract": ["extract"],
    "cloud.dead_letters": ["dead_letters", "discard_dead_letters", "replay_dead_letters"],
    "cloud.process": ["process"],
    "enrichment.jobs": [
        "enrich",
        "enrich_commits",
        "enrich_events",
        "enrich_history",
        "enrich_profiles",
    ],
    "pipeline.forget": ["forget"],
    "pipeline.hooks": ["DROP", "HookResult", "Processor"],
    "pipeline.local": ["run"],
    "pipeline.plan": ["plan"],
    "query.caught": ["caught"],
    "query.export": ["export"],
    "query.sql": ["sql"],
    "query.status": ["status"],
    "query.verify": ["verify"],
    "rankings.importing": ["import_file"],
    "rankings.places.geocoder": ["geocode"],
    "rankings.queries": ["languages", "rank", "rank_user"],
    "search.ask": ["count_matches", "search_text"],
    "config": ["Settings", "load_settings"],
    "setup.init": ["init"],
    "web.rankings.static_site": ["write_site"],
    "web.server": ["serve"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:  # a type checker that saw these would pass any misspelled name
    __all__ = list(_HOMES)

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module 'ghtide' has no attribute {name!r}")
        return getattr(import_module(f"ghtide.{_HOMES[name]}"), name)

    def __dir__():
        return [*globals(), *__all__]
