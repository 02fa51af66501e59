"""What the local model and an endpoint have in common."""

from collections.abc import Sequence
from typing import Protocol


class Unavailable(Exception):
    """The model cannot be used just now. The log and the agent both read the message."""


class Rejected(Unavailable):
    """A failure that one of the texts may have caused."""


class Embedder(Protocol):
    async def embed(self, texts: Sequence[str]) -> list[bytes]:
        """For each text, a vector of unit length, as float32."""

    def close(self) -> None: ...
