"""Runs one round around a provider's own request."""

from collections.abc import Awaitable, Callable

from attrs import evolve, field, frozen

from host_core import Message, ModelError, ModelReply, ModelRequest
from host_core.providers.history import Rules, acceptable
from host_core.providers.rejections import RejectedBlocks
from host_core.providers.rounds import with_unique_ids
from host_core.providers.wire import redacted


@frozen
class ResilientModel:
    """A `Model` that no stored message can break for good.

    `send` is given a request that keeps to `rules`. `explain` turns whatever it raises into a
    `ModelError`; after a `Rejection` it is called again without the blocks to blame. `key` is kept
    out of error messages.
    """

    _send: Callable[[ModelRequest], Awaitable[ModelReply]]
    _explain: Callable[[Exception], ModelError]
    _rules: Rules
    _key: str | None = field(repr=False)
    _rejected: RejectedBlocks = field(factory=RejectedBlocks, init=False)

    async def respond(self, request: ModelRequest) -> ModelReply:
        async def send(messages: list[Message]) -> ModelReply:
            try:
                return await self._send(evolve(request, messages=tuple(messages)))
            except Exception as error:
                raise self._explain(error) from None

        try:
            reply = await self._rejected.send_without(
                acceptable(request.messages, self._rules), send
            )
        except ModelError as error:
            raise redacted(error, self._key) from None  # The cause may quote the key.
        return with_unique_ids(reply, request.messages)
