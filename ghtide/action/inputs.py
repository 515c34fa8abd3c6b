"""The Action's inputs. Their defaults are here, so that they hold for local runs too."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import msgspec
from msgspec import Meta

from ghtide.errors import UsageError
from ghtide.feed.pages.layout import Layout


class Inputs(msgspec.Struct, frozen=True):
    """The Action's inputs. LDES-Action's `stream_data` and `announce` are accepted and ignored."""

    url: str | None = None
    storage: str = "output"
    gh_pages_url: str | None = None
    fragmentation_strategy: str | None = None
    fragmentation_page_size: int | None = None
    datasource_strategy: str = "ldes-client"
    property_path: str | None = None
    timeout: Annotated[int, Meta(gt=0)] = 3_600_000
    git_username: str = "ghtide"
    git_email: str = "ghtide@users.noreply.github.com"

    repos: str | None = None
    watchlist: str | None = None
    types: str | None = None
    source: str | None = None
    start: str | None = msgspec.field(default=None, name="from")
    to: str | None = None
    title: str | None = None
    forget: str | None = None

    def folder(self, checkout: Path) -> Path:
        """The feed's folder, which must lie inside the checkout."""
        folder = Path(self.storage).resolve()
        if not folder.is_relative_to(checkout) or ".git" in folder.relative_to(checkout).parts:
            raise UsageError(f"storage cannot be {self.storage!r}; give a folder in the repository")
        return folder

    def layout(self, repository: str | None, path: Path) -> Layout:
        """The feed's layout. `repository` is owner/name, and `path` the feed's folder within it."""
        site = self.gh_pages_url or (repository and _pages_address(repository))
        base_url = site and "/".join([site.rstrip("/"), *map(quote, path.parts)])
        strategy, page_size = self.fragmentation_strategy, self.fragmentation_page_size
        return Layout(strategy, self.property_path, page_size, base_url).checked()


def read_inputs(environment: Mapping[str, str]) -> Inputs:
    """Reads and checks the inputs, which a workflow passes as `INPUT_*` variables."""
    values = {}
    for field in msgspec.structs.fields(Inputs):
        # A workflow passes an input that nobody set as an empty one.
        if text := environment.get(f"INPUT_{field.encode_name.upper()}", "").strip():
            try:
                values[field.name] = msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                raise UsageError(
                    f"{field.name} cannot be {text!r}; give a whole number above 0"
                ) from None
    inputs = Inputs(**values)
    if inputs.datasource_strategy.lower() != "ldes-client":
        raise UsageError(
            f"datasource_strategy cannot be {inputs.datasource_strategy!r}; give 'ldes-client'"
        )
    if bool(inputs.url) == bool(inputs.repos or inputs.watchlist):
        raise UsageError(
            "give either url, to mirror a stream, or a watch-list (repos or watchlist), "
            "to publish GitHub's events"
        )
    if inputs.watchlist and not Path(inputs.watchlist).is_file():
        raise UsageError(
            f"watchlist {inputs.watchlist!r} is not a file; to list names in place, use repos"
        )
    return inputs


def _pages_address(repository: str) -> str:
    owner, _, name = repository.partition("/")
    host = f"{owner.lower()}.github.io"
    return f"https://{host}/" if name.lower() == host else f"https://{host}/{name}/"
