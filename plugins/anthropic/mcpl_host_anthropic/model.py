"""Runs one round through the SDK."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from anthropic import AsyncAnthropic, AsyncStream

from host_core import Model, ModelReply, ModelRequest, ModelSettings
from host_core.providers import (
    ResilientModel,
    check_settings,
    find_key,
)
from mcpl_host_anthropic.errors import model_error
from mcpl_host_anthropic.reply import read_reply
from mcpl_host_anthropic.request import RULES, write_request


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    check_settings(settings, {"model", "stream", "system", "messages", "tools"})
    key = find_key(settings, "ANTHROPIC_API_KEY")
    async with AsyncAnthropic(
        api_key=key or "none",  # Given no key, the SDK would go looking for one.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel limits the whole round.
    ) as client:
        yield ResilientModel(partial(_send, client, settings), model_error, RULES, key)


async def _send(
    client: AsyncAnthropic, settings: ModelSettings, request: ModelRequest
) -> ModelReply:
    async with await client.post(
        "/v1/messages",
        body=write_request(request, settings),
        cast_to=object,
        stream=True,
        stream_cls=AsyncStream[dict[str, Any]],
    ) as events:
        return await read_reply(events)
