"""The benchmarks. They measure the `ghtide` in the current folder, whichever is installed.

To measure another commit with these same benchmarks, run them from its checkout:

    PYTHONPATH=/path/to/this/checkout python -P -m benchmarks.everywhere

The area `metrics` writes its lakes through ghtide's internals, so it needs that commit's own copy.
"""

import os
import sys

if not os.path.isdir("ghtide"):
    raise SystemExit("run the benchmarks from the top of a checkout of ghtide")
sys.path.insert(0, os.getcwd())
os.environ["PYTHONPATH"] = os.getcwd()  # for the processes that the benchmarks start
