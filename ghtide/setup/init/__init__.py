"""The files that a new project starts from: a commented config, and hooks."""

import logging
from importlib.resources import files
from pathlib import Path

from ghtide.config import Settings
from ghtide.config.load import CONFIG_FILE
from ghtide.errors import UsageError
from ghtide.setup.init.config import config_text

log = logging.getLogger(__name__)

HOOKS_FILE = "hooks.py"


def init(folder: str | Path = ".", settings: Settings | None = None) -> list[Path]:
    """Writes `ghtide.toml` with these settings, and the hooks file that it names.

    A file that exists is left as it is. The result lists those that were written.
    """
    folder, settings = Path(folder).expanduser(), settings or Settings()
    settings.filter()  # a mistake is better named now than in each later command
    hooks = str(settings.hooks or HOOKS_FILE)
    if not Path(folder, hooks).exists():  # or it may be another program's, and must not be run
        settings = settings.replace(hooks=hooks)
    contents = {
        Path(folder, CONFIG_FILE): config_text(settings),
        Path(folder, hooks): hooks_text(hooks),
    }
    return [path for path, text in contents.items() if _create(path, text)]


def hooks_text(path: str) -> str:
    """A file of hooks that do nothing yet, to be saved under this path."""
    template = files(__package__).joinpath("hooks.py.in").read_text(encoding="utf-8")
    return template.replace("@PATH@", Path(path).as_posix())


def _create(path: Path, text: str) -> bool:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"cannot make the folder {str(path.parent)!r}: {error.strerror}") from None
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        log.info("%s exists, and is left as it is", path)
        return False
    log.info("wrote %s", path)
    return True
