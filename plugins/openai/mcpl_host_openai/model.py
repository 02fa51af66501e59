"""Sends requests through OpenAI's SDK, to either the Responses API or Chat Completions."""

import re
from collections.abc import AsyncIterator, Set
from contextlib import asynccontextmanager
from typing import Any

from attrs import define, evolve, field
from openai import APIError, AsyncOpenAI, AsyncStream

from host_core import Model, ModelError, ModelReply, ModelRequest, ModelSettings
from host_core.providers import IdleTimer, ResilientModel, as_json, checked_settings, with_options
from mcpl_host_openai.chat import CHAT
from mcpl_host_openai.common import Answer, Dialect, Workaround, model_error, wrong_api_error
from mcpl_host_openai.responses import RESPONSES
from mcpl_host_openai.truncation import TruncationCheck

_DIALECTS = {"responses": RESPONSES, "chat": CHAT}

_PlainEvents: Any = AsyncStream[object]
"""With any other type than `object`, the SDK would check and copy each event."""


@asynccontextmanager
async def open_model(settings: ModelSettings) -> AsyncIterator[Model]:
    """Checks the settings, and yields a model whose HTTP client stays open until the block ends."""
    settings = checked_settings(
        settings,
        key_variable="OPENAI_API_KEY",
        reserved_options={"model", "stream", "instructions", "messages", "input", "tools"},
        apis=_DIALECTS,
    )
    async with AsyncOpenAI(
        api_key=settings.api_key or "none",  # With no key, the SDK would look for its own.
        base_url=settings.base_url or None,
        max_retries=0,
        timeout=None,  # The kernel applies its own timeout to the whole request.
    ) as client:
        dialect = _DIALECTS[settings.api or ("chat" if settings.base_url else "responses")]
        send = _AdaptiveClient(client, dialect, settings).send
        yield ResilientModel(
            send=send, explain=model_error, rules=dialect.rules, key=settings.api_key
        )


@define
class _AdaptiveClient:
    """Sends requests, with the workarounds that the server's errors have shown it to need."""

    _client: AsyncOpenAI
    _dialect: Dialect
    _settings: ModelSettings
    _workarounds: frozenset[Workaround] = field(default=frozenset(), init=False)
    _truncation: TruncationCheck = field(factory=TruncationCheck, init=False)

    async def send(self, request: ModelRequest) -> ModelReply:
        """Posts one request, and reads the streamed reply.

        If a workaround may avoid the error, it tries again with that. The workaround is kept for
        later requests only if this one then succeeds.
        """
        in_use = self._workarounds
        while True:
            try:
                answer = await self._post(self._body(request, in_use))
            except APIError as error:
                if self._dialect is CHAT and (wrong_api := wrong_api_error(error)):
                    raise wrong_api from None
                if not (workaround := self._workaround_for(error, request, in_use)):
                    raise
                in_use |= {workaround}
            else:
                self._workarounds |= in_use
                warning = self._truncation.warning(request, answer, self._settings)
                return evolve(answer.reply, warning=warning)

    async def _post(self, body: dict[str, Any]) -> Answer:
        async with await self._client.post(
            self._dialect.path,
            content=as_json(body),
            cast_to=object,
            stream=True,
            stream_cls=_PlainEvents,
        ) as events:
            return await _read(events, self._dialect, self._settings.idle_seconds)

    def _body(self, request: ModelRequest, workarounds: Set[Workaround]) -> dict[str, Any]:
        """Returns a request's body. The operator's options come last, so nothing replaces them."""
        body = self._dialect.write_request(request, self._settings)
        for each in self._dialect.workarounds:
            if each in workarounds:
                each.apply(body, self._settings)
        return with_options(body, self._settings.options)

    def _workaround_for(
        self, error: APIError, request: ModelRequest, in_use: frozenset[Workaround]
    ) -> Workaround | None:
        """Returns the first workaround that the error asks for and that changes this request."""
        for each in self._dialect.workarounds:
            is_asked_for = re.search(each.error, str(error.body), re.IGNORECASE | re.DOTALL)
            if is_asked_for and self._body(request, in_use | {each}) != self._body(request, in_use):
                return each
        return None


async def _read(
    events: AsyncStream[dict[str, Any]], dialect: Dialect, idle_seconds: float
) -> Answer:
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
