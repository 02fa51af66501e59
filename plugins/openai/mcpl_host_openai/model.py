"""Sends requests through OpenAI's SDK, to either the Responses API or Chat Completions."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from attrs import define, evolve
from openai import APIError, AsyncOpenAI, AsyncStream

from host_core import Model, ModelError, ModelReply, ModelRequest, ModelSettings
from host_core.providers import IdleTimer, ResilientModel, as_json, checked_settings
from mcpl_host_openai.chat import CHAT
from mcpl_host_openai.common import Dialect, model_error
from mcpl_host_openai.responses import RESPONSES


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    """Checks the settings, and yields a model whose HTTP client stays open until the block ends."""
    settings = checked_settings(
        settings,
        key_variable="OPENAI_API_KEY",
        reserved_options={"model", "stream", "instructions", "messages", "input", "tools"},
    )
    async with AsyncOpenAI(
        api_key=settings.api_key or "none",  # With no key, the SDK would look for its own.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel applies its own timeout to the whole request.
    ) as client:
        dialect = CHAT if settings.base_url else RESPONSES
        send = _AdaptiveClient(client, dialect, settings).send
        yield ResilientModel(
            send=send, explain=model_error, rules=dialect.rules, key=settings.api_key
        )


@define
class _AdaptiveClient:
    """Sends requests, adding any options that the server's errors have shown it to need."""

    _client: AsyncOpenAI
    _dialect: Dialect
    _settings: ModelSettings

    async def send(self, request: ModelRequest) -> ModelReply:
        """Posts one request, and reads the streamed reply.

        If another option would avoid the error, it tries again with that option, and keeps it for
        later requests. The operator's own options are never replaced.
        """
        settings = self._settings
        try:
            async with await self._client.post(
                self._dialect.path,
                content=as_json(self._dialect.write_request(request, settings)),
                cast_to=object,
                stream=True,
                stream_cls=AsyncStream[dict[str, Any]],
            ) as events:
                return await _read(events, self._dialect, settings.idle_seconds)
        except APIError as error:
            options = {**self._dialect.options_after(error.message, settings), **settings.options}
            if options == settings.options:
                raise
        self._settings = evolve(settings, options=options)
        return await self.send(request)


async def _read(
    events: AsyncStream[dict[str, Any]], dialect: Dialect, idle_seconds: float
) -> ModelReply:
    """Reads the streamed reply. A stream that goes silent or is malformed fails as transient."""
    try:
        with IdleTimer(idle_seconds) as timer:
            timer.watch(events.response)
            return await dialect.read_reply(events, timer)
    except (AttributeError, LookupError, OverflowError, TypeError, ValueError):
        raise ModelError(
            "The model's reply was malformed: a chunk was not JSON, lacked a field, "
            "or had a value of the wrong type.",
            "transient",
        ) from None
    except ModelError as error:
        content_type = events.response.headers.get("content-type", "")
        if error.kind != "transient" or not content_type or "event-stream" in content_type:
            raise
        raise ModelError(
            f"{error} It came as {content_type}, not as an event stream. Check model.base_url.",
            "transient",
        ) from None
