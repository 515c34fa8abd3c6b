# MOVED: ghtide.feed.remote.fetch
from ghtide.feed.remote.fetch import UnsafeError as UnsafeError
from ghtide.feed.remote.fetch import web_url as web_url
