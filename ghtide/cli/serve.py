"""`ghtide serve`."""

import signal
import sys
from argparse import Namespace

from ghtide.config import Settings
from ghtide.web import server


def serve(settings: Settings, arguments: Namespace) -> None:
    # Being told to end is how a server finishes, and in a container nothing else would end it.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    server.serve(settings, mine=arguments.mine, allowed_hosts=arguments.allow_host)
