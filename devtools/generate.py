"""`make docs`: writes the files that are generated from the code."""

from devtools import reference
from devtools.emulators import ROOT
from ghtide.config import Settings
from ghtide.config.load import from_file
from ghtide.errors import UsageError
from ghtide.pipeline.hooks import Hooks, load_processor
from ghtide.setup.init import config_text, hooks_text

CONFIG, HOOKS = "ghtide.toml", "processor/process_messages.py"


def generated():
    """By path, what each should hold. Whoever deploys from a fork edits two, and keeps them."""
    files = {"docs/reference.md": "".join(f"{line}\n" for line in reference.lines())}
    if not from_file(ROOT / CONFIG):
        files[CONFIG] = config_text(Settings()).replace('"hooks.py"', f'"{HOOKS}"')
    if _is_untouched(ROOT / HOOKS):
        files[HOOKS] = hooks_text(HOOKS)
    return files


def _is_untouched(hooks):
    try:
        return not Hooks(load_processor(hooks))
    except UsageError:  # it needs a secret or a package of its own
        return False


if __name__ == "__main__":
    for path, text in generated().items():
        (ROOT / path).write_text(text, encoding="utf-8")
