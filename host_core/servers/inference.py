"""Answers a server's requests to use the model (MCPL specification, sections 11 and 12).

The server gets the model alone, without the agent's prompt, memory or tools.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from itertools import groupby
from typing import Protocol

from host_core.servers.server import Server
from host_core.values import tokens
from host_core.values.content import Attachment, Block, Text, body_of, text_of
from host_core.values.errors import ModelError
from host_core.values.model import Message, ModelReply, ModelRequest, ModelSettings
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.errors import INTERNAL_ERROR, TOO_LARGE, UNAVAILABLE, RpcError
from host_core.wire.peer import Call
from host_core.wire.shapes import JsonObject, read_content

REQUEST = "inferenceRequest"
STREAMING = "inferenceRequest.streaming"
AT_ONCE = 4
"""How many requests one server can have in progress."""

_CODES = {"transient": UNAVAILABLE, "context": TOO_LARGE}


class BorrowedModel(Protocol):
    """The model that a server's request goes to."""

    @property
    def settings(self) -> ModelSettings: ...

    @property
    def ask(self) -> Callable[[ModelRequest], Awaitable[ModelReply]]: ...


class ServerInference:
    """Handles `model/info` and `inference/request`, with the model that answers at the time."""

    def __init__(self, choose_model: Callable[[], BorrowedModel]) -> None:
        self._choose_model = choose_model
        self._running = Counter[str]()

    def model_info(self, server: Server, call: Call) -> JsonObject:
        model = self._choose_model().settings
        return {
            "id": model.name,
            "vendor": model.provider,
            "contextWindow": model.context_tokens,
            "capabilities": ["tools"],
        }

    def request(self, server: Server, call: Call) -> Awaitable[JsonObject]:
        asked = shapes.read(shapes.InferenceRequest, call.params)
        server.grant.require_use(asked.featureSet, REQUEST)
        if asked.stream:
            server.grant.require(STREAMING)
        if call.id is None:
            raise Invalid("it has no id, so it cannot be answered")
        model = self._choose_model()
        return self._answer(server, call, asked, self._for_the_model(asked, model.settings), model)

    async def _answer(
        self,
        server: Server,
        call: Call,
        asked: shapes.InferenceRequest,
        request: ModelRequest,
        model: BorrowedModel,
    ) -> JsonObject:
        reply = await self._reply(server, request, model)
        text, usage = text_of(reply.content), reply.usage
        spent = usage.input_tokens + usage.output_tokens
        server.log.info("%s used the model, for %d tokens", asked.featureSet, spent)
        server.grant.require(REQUEST)  # It may have been revoked meanwhile.
        if asked.stream and STREAMING in server.grant:
            chunk = {"requestId": call.id, "index": 0, "delta": text}
            server.notify(STREAMING, "inference/chunk", chunk)
        return {
            "content": text,
            "model": model.settings.name,
            "finishReason": "max_tokens" if reply.truncated else "end_turn",
            "usage": {"inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens},
        }

    async def _reply(
        self, server: Server, request: ModelRequest, model: BorrowedModel
    ) -> ModelReply:
        if self._running[server.id] >= AT_ONCE:
            raise RpcError(UNAVAILABLE, f"At most {AT_ONCE} inferences run at once")
        self._running[server.id] += 1
        try:
            return await model.ask(request)
        except ModelError as error:
            # The API's message may describe the operator's account, so the server is not told it.
            server.log.warning("its inference failed: %s", error)
            raise RpcError(_CODES.get(error.kind, INTERNAL_ERROR), "The inference failed") from None
        finally:
            self._running[server.id] -= 1

    def _for_the_model(self, asked: shapes.InferenceRequest, model: ModelSettings) -> ModelRequest:
        said = [(each.role, tuple(_blocks(each.content))) for each in asked.messages]
        system = "\n\n".join(text_of(blocks) for role, blocks in said if role == "system")
        spoken = ((role == "user", b) for role, blocks in said for b in blocks if role != "system")
        messages = tuple(
            Message("user" if is_user else "assistant", tuple(block for _, block in run))
            for is_user, run in groupby(spoken, key=lambda pair: pair[0])
        )
        if not any(each.role == "user" for each in messages):
            raise Invalid("messages: there is none from the user")
        limit = model.context_tokens
        if sum(tokens.in_block(b, 2 * limit) for _, blocks in said for b in blocks) > 2 * limit:
            raise RpcError(TOO_LARGE, f"The model's context holds {limit} tokens")
        most = asked.preferences.get("maxTokens")
        is_lower = type(most) is int and 0 < most < model.max_output_tokens
        return ModelRequest(
            system=system,
            messages=messages,
            purpose="server",
            max_output_tokens=most if is_lower else None,
        )


def _blocks(content: object) -> Iterator[Block]:
    for block in read_content(content):
        yield Text(body_of([block])) if isinstance(block, Attachment) else block
