import pytest

from host_core import Image, ModelReply, Text, Thinking, ToolCall, ToolResult, ToolSpec, Usage
from mcpl_host_openai import mcpl_models
from mock_api import mock_api

HI = [Text("Hi")]
REASONING = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "opaque"}
CALL = {"type": "function_call", "call_id": "a", "name": "look", "arguments": '{"at": "sky"}'}


@pytest.fixture
def api():
    with mock_api(*mcpl_models(), [message("ok"), end("completed")], "/v1") as api:
        api.settings.update(base_url=None, api_key="sk-written")
        yield api


def done(item, **fields):
    return {"type": "response.output_item.done", "item": item | fields}


def message(text, **fields):
    return done({"type": "message", "content": [{"type": "output_text", "text": text}]}, **fields)


def end(status, **fields):
    return {"type": f"response.{status}", "response": {"status": status, **fields}}


async def test_a_round_is_read_and_goes_back_with_its_reasoning(api):
    usage = {"input_tokens": 120, "output_tokens": 9}
    api.will_stream(
        done(REASONING, status="completed"),
        {"type": "response.output_text.delta", "delta": "Wait"},
        message("Wait", phase="commentary"),
        done(CALL, id="fc_1"),
        end("completed", usage=usage | {"input_tokens_details": {"cached_tokens": 100}}),
    )
    reply = await api.ask()
    spoken = [block for block in reply.content if not isinstance(block, Thinking)]
    assert spoken == [Text("Wait"), ToolCall("a", "look", {"at": "sky"})]
    assert reply.usage == Usage(input_tokens=120, output_tokens=9, cache_read_tokens=100)

    image = Image("image/gif", "R0lGODlh")
    await api.ask(HI, reply.content, [ToolResult("a", (image,)), Text("Well?"), image])
    sent = {"type": "input_image", "image_url": "data:image/gif;base64,R0lGODlh", "detail": "auto"}
    assert api.body["input"] == [
        {"role": "user", "content": "Hi"},
        REASONING,
        {"type": "message", "role": "assistant", "content": "Wait", "phase": "commentary"},
        CALL,
        {"type": "function_call_output", "call_id": "a", "output": [sent]},
        {"role": "user", "content": [{"type": "input_text", "text": "Well?"}, sent]},
    ]


async def test_a_request_stores_nothing_and_its_tools_are_not_strict(api):
    api.settings["options"] = {"reasoning": {"effort": "low"}}
    await api.ask(tools=[ToolSpec("look", "Looks.", {})])
    function = {"name": "look", "description": "Looks."}
    schema = {"type": "object", "properties": {}}
    assert api.path == "/v1/responses"
    assert api.body == {
        "model": "a-model",
        "max_output_tokens": 4000,
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "reasoning": {"effort": "low"},
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": "Hello"}],
        "tools": [{"type": "function", "strict": False, "parameters": schema, **function}],
    }


@pytest.mark.parametrize(
    "thinking",
    [
        Thinking("another", REASONING),
        Thinking("openai", {"type": "reasoning", "id": "rs_1", "summary": []}),
        Thinking("openai", {"message_fields": {"reasoning": "From Chat Completions."}}),
    ],
)
async def test_thinking_that_the_api_cannot_read_is_skipped(api, thinking):
    await api.ask(HI, [thinking, Text("Hello")], HI)
    assert [item["content"] for item in api.body["input"]] == ["Hi", "Hello", "Hi"]


async def test_reasoning_that_cannot_be_decrypted_is_left_out(api):
    api.will_fail(400, "Could not be verified.", code="invalid_encrypted_content")
    await api.ask(HI, [Thinking("openai", REASONING), Text("Hello")], HI)
    assert [REASONING in body["input"] for body in api.bodies] == [True, False]


async def test_a_model_that_does_not_reason_is_not_asked_for_reasoning(api):
    api.will_fail(400, "Encrypted content is not supported with this model.")
    assert (await api.ask()).content == (Text("ok"),)
    assert api.body["include"] == []


async def test_the_output_limit_truncates(api):
    details = {"reason": "max_output_tokens"}
    api.will_stream(message("Once upon"), end("incomplete", incomplete_details=details))
    assert await api.ask() == ModelReply((Text("Once upon"),), truncated=True)


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        ({"type": "response.in_progress"}, "transient"),
        (end("incomplete", incomplete_details={"reason": "content_filter"}), "refused"),
        (end("failed", error={"code": "server_error"}), "transient"),
        (end("failed", error={"code": "rate_limit_exceeded"}), "transient"),
        (end("failed", error={"code": "invalid_prompt"}), "refused"),
        ({"type": "error", "code": "insufficient_quota"}, "fatal"),
        ({"type": "error", "error": {"code": "context_length_exceeded"}}, "context"),
    ],
)
async def test_a_stream_that_does_not_complete_is_classified(api, last, kind):
    api.will_stream(message("Hello"), done(CALL), last)
    assert (await api.failure()).kind == kind
