"""ghtide follows GitHub's public events for the repositories you care about.

`__init__.pyi` lists the public names. Each is imported when it is first used, so a program loads
only the libraries that it needs.
"""

import lazy_loader

__version__ = "0.2.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
