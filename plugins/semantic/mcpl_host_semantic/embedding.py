"""Turns text into vectors, with either a local model or an endpoint.

`local`, `download` and `endpoint` depend on libraries that are slow to import. Each is imported
here in a thread, and only when it is first needed.
"""

import asyncio
import logging
from array import array
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from operator import mul
from pathlib import Path
from threading import Thread
from typing import Protocol, TypeVar

from anyio import to_thread

from mcpl_host_semantic.settings import DEFAULT_MODEL, Settings

log = logging.getLogger("mcpl_host.semantic")

T = TypeVar("T")

PROBE = "The ferry leaves the north pier at seven, unless the fog holds."
"""A fixed sentence. Its vector is the signature by which a model is recognised."""

# This is a little under 1, because the same model rounds differently on another processor.
SAME_MODEL_COSINE = 0.98


class Unavailable(Exception):
    """The model cannot be used at the moment. The message goes to both the log and the agent."""


class Rejected(Unavailable):
    """A failure that may have been caused by one of the texts, rather than by the model."""


class Embedder(Protocol):
    """What the local model and an endpoint both implement."""

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Returns a unit-length vector for each text, as the bytes of float32 values."""

    def close(self) -> None: ...


class Model:
    """The configured embedder, which is loaded on first use and checked for being replaced."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._embedder: Embedder | None = None
        self._width = 0

    async def signature(self) -> bytes:
        """Loads the model if necessary, and returns its vector for `PROBE`.

        That identifies the model better than its name, since the model behind a name can change.
        """
        self._embedder = self._embedder or await _load(self._settings)
        (vector,) = await self._embedder.embed([PROBE])
        self._width = len(vector)
        return vector

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Returns a vector for each text. `signature` must have been called first."""
        assert self._embedder
        vectors = await self._embedder.embed(texts)
        if any(len(vector) != self._width for vector in vectors):
            raise Unavailable("the model has been replaced by another")
        return vectors

    async def embed_accepted(self, texts: Sequence[str]) -> Sequence[bytes | None]:
        """Like `embed`, but gives None for a text that the model rejects while it accepts others.

        A rejected batch is halved until the text at fault is alone, and that text is tried twice.
        """
        try:
            return await self.embed(texts)
        except Rejected:
            await self.embed([PROBE])  # If this raises too, the fault is not in the texts.
        if half := len(texts) // 2:
            first = await self.embed_accepted(texts[:half])
            return [*first, *await self.embed_accepted(texts[half:])]
        try:
            return await self.embed(texts)
        except Rejected as error:
            log.warning("semantic search: a passage is left out, because %s", error)
            return [None]

    def close(self) -> None:
        if self._embedder:
            self._embedder.close()


def same_model(signature: bytes, other: bytes) -> bool:
    """Returns whether two signatures are close enough to have come from the same model."""
    if len(signature) != len(other):
        return False
    cosine: float = sum(map(mul, array("f", signature), array("f", other)))
    return signature == other or cosine >= SAME_MODEL_COSINE


async def _load(settings: Settings) -> Embedder:
    """Creates the embedder that the settings ask for, or raises `Unavailable`."""
    try:
        if settings.base_url:
            return await to_thread.run_sync(_endpoint_embedder, settings.base_url, settings)
        tokenizer = await _model_file(settings, "tokenizer.json")
        weights = await _model_file(settings, settings.onnx_file)
        # This is not run detached, because cutting off native code at exit can abort the process.
        return await to_thread.run_sync(_local_embedder, tokenizer, weights)
    except Exception as error:  # The libraries' exceptions have no narrower base class in common.
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        raise Unavailable(f"{settings.source} could not be loaded: {reason}") from error


async def _model_file(settings: Settings, name: str) -> Path:
    """Returns the path of one of the model's files, downloading it unless a folder is set."""
    if settings.folder is None:
        download = await to_thread.run_sync(_import_download)
        return await run_detached(partial(download, settings.model or DEFAULT_MODEL, name))
    if not await to_thread.run_sync((path := settings.folder / name).is_file):
        raise FileNotFoundError(f"the folder has no {name}")
    return path


def _import_download() -> Callable[[str, str], Path]:
    from mcpl_host_semantic.download import download

    return download


def _endpoint_embedder(base_url: str, settings: Settings) -> Embedder:
    from mcpl_host_semantic.endpoint import EndpointEmbedder

    return EndpointEmbedder(base_url, settings)


def _local_embedder(tokenizer: Path, weights: Path) -> Embedder:
    from mcpl_host_semantic.local import LocalEmbedder

    return LocalEmbedder(tokenizer, weights)


async def run_detached(work: Callable[[], T]) -> T:
    """Runs a blocking network call in a daemon thread, so that it cannot delay the host's exit.

    The process would wait at exit for a worker thread of anyio's or asyncio's.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, name="mcpl-host-semantic", daemon=True).start()
    return await asyncio.wrap_future(future)
