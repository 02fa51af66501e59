"""Builds a `Model` from a provider's settings and its function for sending one request."""

import json
import os
import re
from collections.abc import Awaitable, Callable, Collection, Iterable, Set
from urllib.parse import urlsplit
from uuid import uuid4

from attrs import evolve, field, frozen

from host_core import (
    ConfigError,
    Message,
    ModelError,
    ModelReply,
    ModelRequest,
    ModelSettings,
    Text,
    ToolCall,
)
from host_core.providers.failures import RejectedBlocks, blaming_tools, default_error, redacted
from host_core.providers.request import PlainTools, Rules, repaired_messages


@frozen(kw_only=True)
class ResilientModel:
    """A `Model` that repairs each request, so that no stored message can break it permanently.

    `send` makes one request. The messages that it is given satisfy `rules`, and each tool's schema
    is one plain object. It returns the reply as it arrived, with each call's arguments as text in
    `unparsed`. This class parses them, and replaces call ids that are missing or repeated.

    `explain` turns an exception from `send` into a `ModelError`, usually through `failure_of`, or
    returns None for one that it does not recognise. Blocks that the API rejects are left out of
    this request and of later ones. An error that points to a tool, or to the number of tools, is
    marked so for the kernel. `key` is the API key, which is removed from error messages.
    """

    _send: Callable[[ModelRequest], Awaitable[ModelReply]]
    _explain: Callable[[Exception], ModelError | None]
    _rules: Rules
    _key: str | None = field(repr=False)
    _rejected: RejectedBlocks = field(factory=RejectedBlocks, init=False)
    _plain_tools: PlainTools = field(factory=PlainTools, init=False)

    async def respond(self, request: ModelRequest) -> ModelReply:
        """Returns the model's reply, or raises `ModelError` for the kernel to retry or report."""
        tools = self._plain_tools.of(request.tools)

        async def send(messages: list[Message]) -> ModelReply:
            try:
                return await self._send(evolve(request, messages=tuple(messages), tools=tools))
            except Exception as error:
                raise blaming_tools(self._explain(error) or default_error(error), tools) from None

        try:
            reply = await self._rejected.send_without(
                repaired_messages(request.messages, self._rules), send
            )
        except ModelError as error:
            raise redacted(error, self._key) from None  # The cause may quote the key.
        return _finished(reply, request.messages)


# Finishing a reply.


def _finished(reply: ModelReply, history: Iterable[Message]) -> ModelReply:
    """Returns the reply without empty text, and with each call parsed and given a unique id."""
    content = [block for block in reply.content if block != Text("")]
    if (
        reply.truncated
        and content
        and isinstance(content[-1], ToolCall)
        and _has_blank_arguments(content[-1])
    ):
        # The call was cut off before its arguments, and would pass for one that takes none.
        content.pop()
    has_calls = any(isinstance(block, ToolCall) for block in content)
    earlier = (block for message in history for block in message.content) if has_calls else ()
    taken = {block.id for block in earlier if isinstance(block, ToolCall)}
    for index, block in enumerate(content):
        if isinstance(block, ToolCall):
            # Some servers give their calls no ids, and some count from zero in every round.
            call_id = block.id if block.id and block.id not in taken else f"call_{uuid4().hex}"
            taken.add(call_id)
            content[index] = evolve(_parsed(block), id=call_id)
    return evolve(reply, content=tuple(content))


def _has_blank_arguments(call: ToolCall) -> bool:
    return call.unparsed is not None and not call.unparsed.strip()


def _parsed(call: ToolCall) -> ToolCall:
    """Returns the call with its arguments parsed, or unchanged if they are not a JSON object."""
    if call.unparsed is None:
        return call
    try:
        arguments = json.loads(call.unparsed.strip() or "{}")
        json.dumps(arguments, allow_nan=False)  # Python reads NaN and Infinity, which JSON lacks.
    except (ValueError, RecursionError):
        return call
    return evolve(call, arguments=arguments, unparsed=None) if isinstance(arguments, dict) else call


# Checking the settings.


def checked_settings(
    settings: ModelSettings,
    *,
    key_variable: str,
    reserved_options: Set[str],
    apis: Collection[str] = (),
) -> ModelSettings:
    """Checks the `[model]` table, and returns it with the `api_key` to send, which may be None.

    The environment variable named by `key_variable` holds the vendor's own key, so it is never used
    with a `base_url`. `reserved_options` are the request fields that `model.options` may not
    replace. `apis` are the values that `model.api` may have, and a provider with one API gives
    none. Raises `ConfigError` if a setting is unusable.
    """
    if settings.api is not None and not apis:
        raise ConfigError(f"Remove model.api: the provider {settings.provider} has only one API.")
    if settings.api is not None and settings.api not in apis:
        choices = " or ".join(f'"{each}"' for each in apis)
        raise ConfigError(f'model.api must be {choices}, not "{settings.api}".')
    if settings.base_url and not is_http_url(settings.base_url):
        raise ConfigError("model.base_url must be an http:// or https:// address.")
    if clashes := reserved_options & settings.options.keys():
        raise ConfigError(f"model.options cannot set {', '.join(sorted(clashes))}: the host does.")
    return evolve(settings, api_key=_api_key(settings, key_variable))


def _api_key(settings: ModelSettings, variable: str) -> str | None:
    """Returns the configured key, or the environment's if there is neither a key nor a base URL."""
    key = (settings.api_key or "").strip()
    if not key and not settings.base_url:
        key = os.environ.get(variable, "").strip()
        if not key:
            raise ConfigError(f"No API key: set model.api_key, or {variable} in the environment.")
    if not re.fullmatch(r"[ -~]*", key):
        source = "model.api_key" if settings.api_key else variable
        raise ConfigError(f"{source} has a character that cannot be sent in an HTTP header.")
    return key or None


def is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and text.isprintable()
