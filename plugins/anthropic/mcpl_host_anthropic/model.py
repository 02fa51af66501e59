"""Runs one round through the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from anthropic import AsyncAnthropic, AsyncStream

from host_core import Model, ModelReply, ModelRequest, ModelSettings
from host_core.providers import ResilientModel, as_json, checked_settings
from mcpl_host_anthropic.errors import model_error
from mcpl_host_anthropic.reply import read_reply
from mcpl_host_anthropic.request import RULES, write_request


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    settings = checked_settings(
        settings,
        key_variable="ANTHROPIC_API_KEY",
        reserved_options={"model", "stream", "system", "messages", "tools"},
    )
    async with AsyncAnthropic(
        api_key=settings.api_key or "none",  # Given no key, the SDK would go looking for one.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel limits the whole round.
    ) as client:
        send = partial(_send, client, settings)
        yield ResilientModel(send=send, explain=model_error, rules=RULES, key=settings.api_key)


async def _send(
    client: AsyncAnthropic, settings: ModelSettings, request: ModelRequest
) -> ModelReply:
    async with await client.post(
        "/v1/messages",
        content=as_json(write_request(request, settings)),
        cast_to=object,
        stream=True,
        stream_cls=AsyncStream[dict[str, Any]],
    ) as events:
        return await read_reply(events)
