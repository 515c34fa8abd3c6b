"""What hooks dropped from a poll is stored once those hooks are gone."""

import ghtide
from devtools.site import Site
from ghtide.events.times import HOUR, now
from ghtide.sources.hours import latest_hour
from tests.enrich.steps import settings, star
from tests.support.cli import column, ids
from tests.support.events import write_hour


class Dropping(ghtide.Processor):
    def __init__(self):
        self.calls = []

    def _process_watch(self, event):
        self.calls.append(event.id)
        return ghtide.DROP if event.actor == "spammer" else None


def test_what_hooks_dropped_from_a_poll_is_stored_once_they_are_gone(github):
    repo, hour, hooks = github.world.repo("acme/app"), latest_hour(), Dropping()
    repo.events = [star(id, repo, at=hour, actor="spammer") for id in (1, 2)]
    write_hour([], hour - HOUR)
    with Site("hours") as site:
        following = settings(source=site.url, repos=["acme"])
        ghtide.run(following, hooks)
        write_hour(repo.events[:1], hour)
        repo.events.append(star(3, repo, at=now()))
        ghtide.run(following, hooks)
        ghtide.run(following, hooks)
        assert (hooks.calls, ids()) == (["1", "2", "3"], [3])
        assert column("SELECT count(*) FROM outcomes WHERE outcome = 'dropped'") == [2]
        ghtide.run(following)
    assert ids() == [1, 2, 3]
