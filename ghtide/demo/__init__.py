"""Made-up data, for `ghtide demo` and for tests."""

from ghtide.demo.lake import END, run_demo

__all__ = ["END", "run_demo"]
