"""Takes a run's hooks to the workers of a cluster, which may not have the user's files."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from ghtide.errors import UsageError
from ghtide.pipeline.hooks import HOOKS_MODULE, Hooks, Processor, processor_in
from ghtide.pipeline.staged import Task, Transformed, transform_load
from ghtide.pipeline.transform import Transform
from ghtide.usercode import SourceFile, describe, with_neighbours

_hooks_thread = ThreadPoolExecutor(1)
"""As on one machine, one thread loads and calls the hooks. SQLite, for one, insists on that."""


class HookBundle(NamedTuple):
    """A hooks file goes as text, so that each worker opens its own connections and files."""

    sources: tuple[SourceFile, ...] = ()
    pickled: bytes | None = None

    def apply(self, task: Task) -> Transformed:
        """Transforms a load on a worker, which loads the hooks once for each run."""

        def call() -> Transformed:
            return transform_load(Transform(_unpacked(self, task.folder.writer)), task)

        return _hooks_thread.submit(call).result()


def pack(processor: Processor | None) -> HookBundle:
    """Bundles the processor, or else the loaded hooks file with the neighbours that it imports."""
    if processor is None:
        return HookBundle(with_neighbours(sys.modules[HOOKS_MODULE]))
    try:
        return HookBundle(pickled=cloudpickle.dumps(processor))
    except Exception as error:
        raise UsageError(
            f"the processor cannot be sent to the workers ({error}); put it in a file, "
            "and give that as 'hooks'"
        ) from None


@lru_cache(maxsize=1)
def _unpacked(hook_bundle: HookBundle, run: str) -> Hooks:
    try:
        if hook_bundle.pickled:
            return Hooks(cloudpickle.loads(hook_bundle.pickled))
        for name, path, text in hook_bundle.sources:
            module = sys.modules[name] = ModuleType(name)
            module.__file__ = path
            exec(compile(text, path, "exec", dont_inherit=True), vars(module))
        return Hooks(processor_in(module))
    except Exception as error:
        advice = "; install that on the workers" if isinstance(error, ModuleNotFoundError) else ""
        raise UsageError(f"a worker cannot load the hooks: {describe(error)}{advice}") from None
