"""Runs one round through the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

import anyio
from attrs import define, evolve, field
from openai import APIError, AsyncOpenAI, AsyncStream

from host_core import Message, Model, ModelError, ModelReply, ModelRequest, ModelSettings
from mcpl_host_openai.chat import CHAT
from mcpl_host_openai.dialect import Dialect
from mcpl_host_openai.errors import model_error
from mcpl_host_openai.history import acceptable
from mcpl_host_openai.rejections import RejectedBlocks
from mcpl_host_openai.responses import RESPONSES
from mcpl_host_openai.rounds import with_unique_ids
from mcpl_host_openai.settings import check_settings, find_key
from mcpl_host_openai.wire import Json, encodable, redacted


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    check_settings(settings, {"model", "stream", "instructions", "messages", "input", "tools"})
    key = find_key(settings, "OPENAI_API_KEY")
    async with AsyncOpenAI(
        api_key=key or "none",  # Given no key, the SDK would go looking for one.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The SDK's would apply to each read, and not to the round.
    ) as client:
        yield _OpenAIModel(client, CHAT if settings.base_url else RESPONSES, settings, key)


@define
class _OpenAIModel:
    _client: AsyncOpenAI
    _dialect: Dialect
    _settings: ModelSettings
    _key: str | None = field(repr=False)
    _rejected: RejectedBlocks = field(factory=RejectedBlocks)

    async def respond(self, request: ModelRequest) -> ModelReply:
        seconds = self._settings.timeout_seconds
        with anyio.move_on_after(seconds):
            try:
                messages = acceptable(request.messages, self._dialect.rules)
                reply = await self._rejected.send_without(messages, partial(self._send, request))
            except Exception as error:
                # The cause is dropped because it may quote the key.
                raise redacted(model_error(error), self._key) from None
            return with_unique_ids(reply, request.messages)
        raise ModelError(f"The model did not finish within {seconds:g} seconds.", "transient")

    async def _send(self, request: ModelRequest, messages: list[Message]) -> ModelReply:
        settings = self._settings
        body = self._dialect.write_request(evolve(request, messages=tuple(messages)), settings)
        try:
            async with await self._client.post(
                self._dialect.path,
                body=encodable(body),
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[Json],
            ) as events:
                return await self._dialect.read_reply(events)
        except APIError as error:
            options = {**self._dialect.options_after(error.message, settings), **settings.options}
            if options == settings.options:
                raise model_error(error) from None
        self._settings = evolve(settings, options=options)
        return await self._send(request, messages)
