"""The model as the index uses it: loaded late, recognised by what it does, and worked around."""

import logging
from array import array
from collections.abc import Sequence
from operator import mul

from mcpl_host_semantic.embedding.embedder import Embedder, Rejected, Unavailable
from mcpl_host_semantic.embedding.loading import load
from mcpl_host_semantic.settings import Settings

log = logging.getLogger("mcpl_host.semantic")

PROBE = "The ferry leaves the north pier at seven, unless the fog holds."
# Leaves room for another processor's rounding.
SAME_MODEL_COSINE = 0.98


def same_model(signature: bytes, other: bytes) -> bool:
    if len(signature) != len(other):
        return False
    cosine: float = sum(map(mul, array("f", signature), array("f", other)))
    return signature == other or cosine >= SAME_MODEL_COSINE


class Model:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._embedder: Embedder | None = None
        self._width = 0

    async def signature(self) -> bytes:
        """Its vector for a fixed sentence. A name is not enough: what is behind one can change."""
        self._embedder = self._embedder or await load(self._settings)
        (vector,) = await self._embedder.embed([PROBE])
        self._width = len(vector)
        return vector

    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        """Only after `signature`."""
        assert self._embedder
        vectors = await self._embedder.embed(texts)
        if any(len(vector) != self._width for vector in vectors):
            raise Unavailable("the model has been replaced by another")
        return vectors

    async def embed_accepted(self, texts: Sequence[str]) -> Sequence[bytes | None]:
        """None stands for a text that the model refuses while it takes others."""
        try:
            return await self.embed(texts)
        except Rejected:
            await self.embed([PROBE])  # If this fails too, the texts are not to blame.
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
