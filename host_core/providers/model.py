"""Runs one round around a provider's own request."""

from collections.abc import Awaitable, Callable

from attrs import evolve, field, frozen

from host_core import Message, ModelError, ModelReply, ModelRequest
from host_core.providers.failures import redacted, unexplained
from host_core.providers.history import Rules, acceptable
from host_core.providers.rejections import RejectedBlocks
from host_core.providers.rounds import finished
from host_core.providers.schemas import PlainTools


@frozen(kw_only=True)
class ResilientModel:
    """A `Model` that no stored message can break for good.

    `send` makes one request. The messages that it is given keep to `rules`, and each tool's schema
    is one plain object. It returns what arrived, with each call's arguments as text in `unparsed`;
    they are parsed here, and missing or repeated ids are replaced.

    `explain` turns an exception from `send` into a `ModelError`, usually through `failure_of`, or
    returns None for one that it does not know. Blocks that the API rejects are left out, of this
    request and of later ones. `key` is kept out of error messages.
    """

    _send: Callable[[ModelRequest], Awaitable[ModelReply]]
    _explain: Callable[[Exception], ModelError | None]
    _rules: Rules
    _key: str | None = field(repr=False)
    _rejected: RejectedBlocks = field(factory=RejectedBlocks, init=False)
    _plain_tools: PlainTools = field(factory=PlainTools, init=False)

    async def respond(self, request: ModelRequest) -> ModelReply:
        """Returns a finished round or raises `ModelError`. The kernel does the retrying."""
        tools = self._plain_tools.of(request.tools)

        async def send(messages: list[Message]) -> ModelReply:
            try:
                return await self._send(evolve(request, messages=tuple(messages), tools=tools))
            except Exception as error:
                raise self._explain(error) or unexplained(error) from None

        try:
            reply = await self._rejected.send_without(
                acceptable(request.messages, self._rules), send
            )
        except ModelError as error:
            raise redacted(error, self._key) from None  # The cause may quote the key.
        return finished(reply, request.messages)
