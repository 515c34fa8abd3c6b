"""Takes a run's hooks to the workers of a cluster, which may not have the user's files."""

import ast
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from importlib.util import decode_source
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import cloudpickle

from ghtide.errors import UsageError
from ghtide.pipeline.hooks import HOOKS_MODULE, Hooks, Processor, processor_in
from ghtide.pipeline.local_hooks import Hooked, apply_hooks
from ghtide.stores.lake.files import Folder
from ghtide.stores.lake.load import Load
from ghtide.usercode import describe

_hooks_thread = ThreadPoolExecutor(1)
"""As on one machine, one thread loads and calls the hooks. SQLite, for one, insists on that."""


class _Source(NamedTuple):
    module: str
    path: str
    text: str


class HookBundle(NamedTuple):
    """A hooks file goes as text, so that each worker opens its own connections and files."""

    sources: tuple[_Source, ...] = ()
    pickled: bytes | None = None

    def apply(self, folder: Folder, load: Load, note_drops: bool) -> Hooked:
        def call() -> Hooked:
            return apply_hooks(_unpacked(self, folder.writer), folder, load, note_drops)

        return _hooks_thread.submit(call).result()


def pack(processor: Processor | None) -> HookBundle:
    """The processor, or else the hooks file that was loaded, after the neighbours it imported."""
    if processor is None:
        return HookBundle(_with_neighbours(sys.modules[HOOKS_MODULE]))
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


def _with_neighbours(hooks: ModuleType) -> tuple[_Source, ...]:
    """In the order that they were loaded. The caller's other modules, and their secrets, stay."""
    beside, loaded = _path(hooks).parent, sys.modules.copy()
    found: dict[str, _Source] = {}

    def add(name: str) -> None:
        found[name] = _source(loaded[name])
        for other in _imports(found[name].text):
            if other not in found and _path(loaded.get(other)) == beside / f"{other}.py":
                add(other)

    add(HOOKS_MODULE)
    last = found.pop(HOOKS_MODULE)
    return *(found[name] for name in loaded if name in found), last


def _imports(text: str) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _path(module: ModuleType | None) -> Path:
    return Path(str(getattr(module, "__dict__", {}).get("__file__"))).resolve()


def _source(module: ModuleType) -> _Source:
    path = _path(module)
    return _Source(module.__name__, str(path), decode_source(path.read_bytes()))
