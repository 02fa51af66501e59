"""Makes the embedder that the settings ask for. The slow imports happen here, in threads."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from anyio import to_thread

from mcpl_host_semantic.embedding.detached import detached
from mcpl_host_semantic.embedding.embedder import Embedder, Unavailable
from mcpl_host_semantic.settings import DEFAULT_MODEL, Settings


async def load(settings: Settings) -> Embedder:
    try:
        if settings.base_url:
            return await to_thread.run_sync(_endpoint, settings.base_url, settings)
        tokenizer = await _file(settings, "tokenizer.json")
        weights = await _file(settings, settings.onnx_file)
        # Not detached: native code that is cut off as the process exits can abort it.
        return await to_thread.run_sync(_local, tokenizer, weights)
    except Exception as error:  # These libraries share no narrower base.
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise Unavailable(f"{settings.source} could not be loaded: {reason}") from error


async def _file(settings: Settings, name: str) -> Path:
    if settings.folder is None:
        fetched = await to_thread.run_sync(_downloader)
        return await detached(partial(fetched, settings.model or DEFAULT_MODEL, name))
    if not await to_thread.run_sync((path := settings.folder / name).is_file):
        raise FileNotFoundError(f"the folder has no {name}")
    return path


def _downloader() -> Callable[[str, str], Path]:
    from mcpl_host_semantic.embedding.download import fetched

    return fetched


def _endpoint(base_url: str, settings: Settings) -> Embedder:
    from mcpl_host_semantic.embedding.endpoint import EndpointEmbedder

    return EndpointEmbedder(base_url, settings)


def _local(tokenizer: Path, weights: Path) -> Embedder:
    from mcpl_host_semantic.embedding.local import LocalEmbedder

    return LocalEmbedder(tokenizer, weights)
