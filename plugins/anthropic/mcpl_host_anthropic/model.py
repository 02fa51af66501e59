"""Runs one round through the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import anyio
from anthropic import APIStatusError, AsyncAnthropic, AsyncStream
from attrs import evolve, field, frozen

from host_core import Message, Model, ModelError, ModelReply, ModelRequest, ModelSettings
from mcpl_host_anthropic.errors import model_error
from mcpl_host_anthropic.history import acceptable
from mcpl_host_anthropic.rejections import RejectedBlocks
from mcpl_host_anthropic.reply import read_reply
from mcpl_host_anthropic.request import RULES, write_request
from mcpl_host_anthropic.rounds import with_unique_ids
from mcpl_host_anthropic.settings import check_settings, find_key
from mcpl_host_anthropic.wire import Json, encodable, redacted


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    check_settings(settings, {"model", "stream", "system", "messages", "tools"})
    key = find_key(settings, "ANTHROPIC_API_KEY")
    async with AsyncAnthropic(
        api_key=key or "none",  # Given no key, the SDK would go looking for one.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The SDK's would apply to each read, and not to the round.
    ) as client:
        yield _AnthropicModel(client, settings, key)


@frozen
class _AnthropicModel:
    _client: AsyncAnthropic
    _settings: ModelSettings
    _key: str | None = field(repr=False)
    _rejected: RejectedBlocks = field(factory=RejectedBlocks)

    async def respond(self, request: ModelRequest) -> ModelReply:
        seconds = self._settings.timeout_seconds
        with anyio.move_on_after(seconds):
            try:
                messages = acceptable(request.messages, RULES)
                reply = await self._rejected.send_without(messages, partial(self._send, request))
            except Exception as error:
                # The cause is dropped because it may quote the key.
                raise redacted(model_error(error), self._key) from None
            return with_unique_ids(reply, request.messages)
        raise ModelError(f"The model did not finish within {seconds:g} seconds.", "transient")

    async def _send(self, request: ModelRequest, messages: list[Message]) -> ModelReply:
        body = write_request(evolve(request, messages=tuple(messages)), self._settings)
        try:
            async with await self._client.post(
                "/v1/messages",
                body=encodable(body),
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[Json],
            ) as events:
                return await read_reply(events)
        except APIStatusError as error:
            raise model_error(error) from None
