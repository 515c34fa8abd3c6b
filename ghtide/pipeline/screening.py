"""The former interface of `LakeTransform`."""

from typing import TYPE_CHECKING

from ghtide.pipeline.hooks import Hooks
from ghtide.pipeline.lake_transform import LakeTransform
from ghtide.pipeline.transform import Transform
from ghtide.stores.lake.load import Load
from ghtide.stores.lake.writer import Writer

if TYPE_CHECKING:
    from ghtide.pipeline.shipping import HookBundle
    from ghtide.sources.github.enricher import Enricher


class Screening(LakeTransform):
    def __init__(
        self, writer: Writer, hooks: Hooks, enricher: "Enricher | None", replay: bool, polling: bool
    ) -> None:
        super().__init__(writer, Transform(hooks, enricher), replay=replay, polling=polling)
        self.writer = writer

    @property
    def hook_bundle(self) -> "HookBundle | None":
        return self._bundle

    @hook_bundle.setter
    def hook_bundle(self, bundle: "HookBundle | None") -> None:
        self._bundle = bundle

    def screen(self, load: Load) -> Load:
        return self.apply([load])[0]

    screen_all = LakeTransform.apply
    warn = LakeTransform.finish
