"""`ghtide demo`."""

import shlex
from argparse import Namespace

import ghtide
from ghtide.cli.output import print_table
from ghtide.config import Settings
from ghtide.demo import run_demo

_BUSIEST = """
SELECT repo, count(*) AS events, count_if(type = 'PushEvent') AS pushes,
       count_if(type = 'PullRequestEvent') AS pulls, count(DISTINCT actor) AS people
FROM events GROUP BY repo ORDER BY events DESC, repo LIMIT 5
"""


def demo(settings: Settings, arguments: Namespace) -> None:
    port, settings = settings.port, run_demo(settings.store)
    print("\nThe ledger:\n")
    print_table(ghtide.status(settings).drop_columns(["unit", "reason"]))
    print("\nThe busiest repositories:\n")
    print_table(ghtide.sql(_BUSIEST, settings))
    store = f"--store {shlex.quote(str(settings.store))}"
    print(
        "\nTry next:\n",
        f"  ghtide search {store} 'the cache' --limit 5",
        f"  ghtide metrics {store} --repo demo-harbor",
        f"  ghtide rank {store} --language python --city berlin",
        f'  ghtide sql {store} "SELECT repo, message FROM commits LIMIT 5"',
        "  ghtide run --repo YOUR-ORG --from 6h    # real events; --dry-run tells the size",
        f"\nOr see it all in a browser, at http://localhost:{port}:\n",
        f"  ghtide serve {store}",
        sep="\n",
    )
