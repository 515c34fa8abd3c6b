"""Settings: one model, filled from flags, the environment and `ghtide.toml`."""

from ghtide.config.durations import Timeouts
from ghtide.config.load import load_settings
from ghtide.config.model import FIRESTORE, Settings

__all__ = ["FIRESTORE", "Settings", "Timeouts", "load_settings"]
