"""ghtide follows GitHub's public events for the repositories you care about.

The imports below are the public API. Type checkers read them as they stand. At run time each is
executed when its name is first used, so a program loads only the libraries that it needs.
"""

__version__ = "0.2.0"

TYPE_CHECKING = False  # importing `typing` for it would take longer than all the rest

if TYPE_CHECKING:
    from ghtide.cloud.cost import cost as cost
    from ghtide.cloud.dead_letters import dead_letters as dead_letters
    from ghtide.cloud.dead_letters import discard_dead_letters as discard_dead_letters
    from ghtide.cloud.dead_letters import replay_dead_letters as replay_dead_letters
    from ghtide.cloud.extractor import extract as extract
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
    from ghtide.local import forget as forget
    from ghtide.local import plan as plan
    from ghtide.local import run as run
    from ghtide.metrics.count import Count as Count
    from ghtide.metrics.count import count as count
    from ghtide.metrics.health import health as health
    from ghtide.metrics.influx import Influx as Influx
    from ghtide.metrics.plugins import run_plugins as run_plugins
    from ghtide.metrics.sink import write_health as write_health
    from ghtide.metrics.sink import write_series as write_series
    from ghtide.pipeline.hooks import DROP as DROP
    from ghtide.pipeline.hooks import HookResult as HookResult
    from ghtide.pipeline.hooks import Processor as Processor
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

else:  # hidden from type checkers, which would otherwise accept any misspelled name

    def __getattr__(name):
        imports = _public_imports()
        if name == "__all__":
            return list(imports)
        if name not in imports:
            raise AttributeError(f"module 'ghtide' has no attribute {name!r}")
        exec(compile(imports[name], __file__, "exec"), globals())
        return globals()[name]

    def __dir__():
        return sorted({*globals(), *_public_imports()})

    def _public_imports():
        """Returns each import statement above, as a syntax tree, by the name that it defines."""
        import ast

        source = ast.parse(__spec__.loader.get_source(__name__))
        block = next(node for node in source.body if isinstance(node, ast.If))
        return {alias.name: ast.Module([node], []) for node in block.body for alias in node.names}
