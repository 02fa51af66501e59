"""Sends requests through Anthropic's SDK, and turns the SDK's exceptions into `ModelError`."""

import re
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, Literal, TypeAlias

from anthropic import APIConnectionError, APIStatusError, AsyncAnthropic, AsyncStream

from host_core import Model, ModelError, ModelReply, ModelRequest, ModelSettings
from host_core.providers import (
    IdleTimer,
    ResilientModel,
    as_json,
    checked_settings,
    failure_of,
    says_too_long,
)
from mcpl_host_anthropic.messages import RULES, image_named, read_reply, write_request

_Cause: TypeAlias = Literal["quota", "length", "images", "thinking"]

# Tests that recognise a failure's cause in the body of an error. The first match wins.
_WORDING: dict[_Cause, Callable[[str], object]] = {
    "quota": re.compile(r"billing_error|spend_limit|credit balance", re.I).search,
    "length": says_too_long,
    "images": re.compile(r"image", re.I).search,
    "thinking": re.compile(r"thinking`? block|signature|content\.\d+\.thinking", re.I).search,
}

# A spend limit, or a gateway's bad key, budget or unknown model, which come with status 400 or 403.
_NEEDS_A_PERSON = re.compile(
    r"reached your specified .{0,20}usage limits|budget has been exceeded|key limit exceeded"
    r"|api key (not valid|expired)|(incorrect|invalid) api key"
    r"|model not (found|exist)|not a valid model|invalid model (name|id)",
    re.IGNORECASE,
)
# Only the start of a message is searched for those, since the rest may quote the conversation.
_OPENING_LENGTH = 200

# An error inside a stream arrives with HTTP status 200, so its type is mapped to a status.
_STATUS_OF_TYPE: dict[str, int] = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}

_PlainEvents: Any = AsyncStream[object]
"""With any other type than `object`, the SDK would check and copy each event."""


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    """Checks the settings, and yields a model whose HTTP client stays open until the block ends."""
    settings = checked_settings(
        settings,
        key_variable="ANTHROPIC_API_KEY",
        reserved_options={"model", "stream", "system", "messages", "tools"},
    )
    async with AsyncAnthropic(
        api_key=settings.api_key or "none",  # With no key, the SDK would look for its own.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel applies its own timeout to the whole request.
    ) as client:
        send = partial(_send, client, settings)
        yield ResilientModel(
            send=send, explain=_connection_error, rules=RULES, key=settings.api_key
        )


async def _send(
    client: AsyncAnthropic, settings: ModelSettings, request: ModelRequest
) -> ModelReply:
    """Posts one request, and reads the streamed reply."""
    try:
        async with await client.post(
            "/v1/messages",
            content=as_json(write_request(request, settings)),
            cast_to=object,
            stream=True,
            stream_cls=_PlainEvents,
        ) as events:
            return await _read(events, settings.idle_seconds)
    except APIStatusError as error:
        raise _status_error(error, request) from None


async def _read(events: AsyncStream[dict[str, Any]], idle_seconds: float) -> ModelReply:
    """Reads the streamed reply. A stream that goes silent or is malformed fails as transient."""
    try:
        with IdleTimer(idle_seconds) as timer:
            timer.watch(events.response)
            return await read_reply(events, timer)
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


def _connection_error(error: Exception) -> ModelError | None:
    """Returns the `ModelError` for a failed connection, or None for any other exception."""
    if not isinstance(error, APIConnectionError):
        return None
    cause = error.__cause__ or error
    return ModelError(f"The connection to the model failed: {cause!r}", "transient")


def _status_error(error: APIStatusError, request: ModelRequest) -> ModelError:
    """Classifies an error that the API reported, by its status and its wording."""
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_TYPE.get(str(error.type), 500)
    body = str(error.body)
    explanation = str(error.api_message or body)
    about = _cause(status, body, explanation)
    image = image_named(explanation, request)
    return failure_of(status, explanation, error.response.headers, about=about, image=image)


def _cause(status: int, body: str, explanation: str) -> _Cause | None:
    """Returns the cause that an error's wording shows. `quota` is any that needs a person."""
    if status in (401, 402) or body.startswith("<"):  # A proxy's web page may hold any words.
        return None
    if _NEEDS_A_PERSON.search(explanation[:_OPENING_LENGTH]):
        return "quota"
    return next((cause for cause, shows in _WORDING.items() if shows(body)), None)
