"""Downloads a model's files from the Hugging Face Hub, into the Hub client's own cache."""

import logging
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from huggingface_hub.utils.tqdm import tqdm

log = logging.getLogger("mcpl_host.semantic")


def download(model: str, file: str) -> Path:
    """Returns the file's path. A cached file is not checked, so a restart needs no network."""
    if isinstance(cached := try_to_load_from_cache(model, file), str):
        return Path(cached)
    log.info("semantic search: downloading %s of %s", file, model)
    return Path(hf_hub_download(model, file, tqdm_class=_LoggedProgress))


class _LoggedProgress(tqdm):
    """Logs a line for each tenth of a download, instead of drawing a progress bar."""

    n: float

    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]
        self._label = str(options.get("desc")).rpartition("/")[2]

    def update(self, n: float | None = 1) -> None:
        before, self.n = self.n, self.n + (n or 0)
        if self.total and 10 * self.n // self.total > 10 * before // self.total:
            percent, megabytes = 100 * self.n / self.total, self.total / 1e6
            log.info("semantic search: %s: %d%% of %.1f MB", self._label, percent, megabytes)
