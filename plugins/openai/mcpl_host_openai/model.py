"""Runs one round through the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from attrs import define, evolve
from openai import APIError, AsyncOpenAI, AsyncStream

from host_core import Model, ModelReply, ModelRequest, ModelSettings
from host_core.providers import ResilientModel, as_json, checked_settings
from mcpl_host_openai.chat import CHAT
from mcpl_host_openai.dialect import Dialect
from mcpl_host_openai.errors import model_error
from mcpl_host_openai.responses import RESPONSES


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    settings = checked_settings(
        settings,
        key_variable="OPENAI_API_KEY",
        reserved_options={"model", "stream", "instructions", "messages", "input", "tools"},
    )
    async with AsyncOpenAI(
        api_key=settings.api_key or "none",  # Given no key, the SDK would go looking for one.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel limits the whole round.
    ) as client:
        dialect = CHAT if settings.base_url else RESPONSES
        send = _Sender(client, dialect, settings).send
        yield ResilientModel(
            send=send, explain=model_error, rules=dialect.rules, key=settings.api_key
        )


@define
class _Sender:
    """Keeps the options that the server has asked for."""

    _client: AsyncOpenAI
    _dialect: Dialect
    _settings: ModelSettings

    async def send(self, request: ModelRequest) -> ModelReply:
        settings = self._settings
        try:
            async with await self._client.post(
                self._dialect.path,
                content=as_json(self._dialect.write_request(request, settings)),
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[dict[str, Any]],
            ) as events:
                return await self._dialect.read_reply(events)
        except APIError as error:
            options = {**self._dialect.options_after(error.message, settings), **settings.options}
            if options == settings.options:
                raise
        self._settings = evolve(settings, options=options)
        return await self.send(request)
