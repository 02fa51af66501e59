import re

import pytest

from host_core import Image, ModelReply, Text, Thinking, ToolCall, ToolResult, ToolSpec, Usage
from mcpl_host_anthropic import mcpl_models
from mock_api import mock_api, request_of

HI = [Text("Hi")]
DONE = (Text("done"),)
SIGNED = {"type": "thinking", "thinking": "Let me see.", "signature": "sig"}
REDACTED = {"type": "redacted_thinking", "data": "opaque"}


@pytest.fixture
def api():
    with mock_api(*mcpl_models(), [*text(0, "ok"), *stop("end_turn")]) as api:
        yield api


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def text(index, *pieces):
    deltas = [{"type": "text_delta", "text": piece} for piece in pieces]
    return block(index, {"type": "text", "text": ""}, *deltas)


def call(index, call_id, *pieces):
    deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
    return block(index, {"type": "tool_use", "id": call_id, "name": "look", "input": {}}, *deltas)


def stop(reason, **usage):
    return [
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage},
        {"type": "message_stop"},
    ]


async def test_a_streamed_round_is_put_together(api):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    api.will_stream(
        {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}},
        {"type": "ping"},
        *block(
            0,
            {"type": "thinking", "thinking": ""},
            {"type": "thinking_delta", "thinking": "Let me "},
            {"type": "thinking_delta", "thinking": "see."},
            {"type": "signature_delta", "signature": "sig"},
        ),
        *block(1, REDACTED),
        *text(2, "One ", "moment."),
        *call(3, "a", '{"at": ', '"sky"}'),
        *call(4, "b", ""),
        *stop("tool_use", output_tokens=9, input_tokens=None),
    )
    assert await api.ask() == ModelReply(
        (
            Thinking("anthropic", SIGNED),
            Thinking("anthropic", REDACTED),
            Text("One moment."),
            ToolCall("a", "look", {"at": "sky"}),
            ToolCall("b", "look", {}),
        ),
        usage=Usage(
            input_tokens=125, output_tokens=9, cache_read_tokens=100, cache_write_tokens=20
        ),
    )


async def test_a_conversation_is_sent_with_four_cache_breakpoints(api):
    image = Image("image/gif", "R0lGODlh")
    thoughts = [Thinking("anthropic", SIGNED), Thinking("anthropic", REDACTED)]
    await api.ask(
        HI,
        [Text("Hello")],
        [image],
        [*thoughts, ToolCall("a", "look", {"at": "sky"})],
        [ToolResult("a", (image,)), Text("Well?")],
        tools=[ToolSpec("look", "Looks.", {})],
    )
    cached = {"cache_control": {"type": "ephemeral"}}
    source = {"type": "base64", "media_type": "image/gif", "data": "R0lGODlh"}
    sent_image = {"type": "image", "source": source}
    schema = {"type": "object", "properties": {}}
    assert api.path == "/v1/messages"
    assert api.body["tools"] == [
        {"name": "look", "description": "Looks.", "input_schema": schema, **cached}
    ]
    assert api.body["system"] == [{"type": "text", "text": "Be brief.", **cached}]
    assert [message["content"] for message in api.body["messages"]] == [
        [{"type": "text", "text": "Hi"}],
        [{"type": "text", "text": "Hello"}],
        [sent_image | cached],
        [SIGNED, REDACTED, {"type": "tool_use", "id": "a", "name": "look", "input": {"at": "sky"}}],
        [
            {"type": "tool_result", "tool_use_id": "a", "content": [sent_image], "is_error": False},
            {"type": "text", "text": "Well?", **cached},
        ],
    ]


async def test_the_cache_control_option_applies_to_the_breakpoints(api):
    marker = {"type": "ephemeral", "ttl": "1h"}
    api.settings["options"] = {"cache_control": marker}
    await api.ask()
    assert api.body["system"][0]["cache_control"] == marker
    assert "cache_control" not in api.body


async def test_unsigned_thinking_is_not_sent_back(api):
    await api.ask(HI, [Thinking("anthropic", SIGNED | {"signature": ""}), Text("Hello")], HI)
    assert api.body["messages"][1]["content"] == [{"type": "text", "text": "Hello"}]


@pytest.mark.parametrize(("author", "may_think"), [("anthropic", True), ("another", False)])
async def test_thinking_on_a_budget_waits_for_a_loop_begun_without_it(api, author, may_think):
    api.settings["options"] = {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    loop = [
        HI,
        [Thinking(author, SIGNED), ToolCall("a", "look")],
        [ToolResult("a", DONE)],
        [ToolCall("b", "look")],
        [ToolResult("b", DONE)],
    ]
    await api.ask(*loop)
    assert ("thinking" in api.body) == may_think
    await api.ask(*loop, [Text("Found it")], HI)
    assert "thinking" in api.body


async def test_a_call_cut_off_before_its_arguments_is_dropped(api):
    api.will_stream(*text(0, "Wait"), *call(1, "a"), *stop("max_tokens"))
    assert await api.ask() == ModelReply((Text("Wait"),), truncated=True)


@pytest.mark.parametrize(
    ("error_type", "kind"),
    [
        ("overloaded_error", "transient"),
        ("api_error", "transient"),
        ("invalid_request_error", "refused"),
    ],
)
async def test_an_error_in_the_stream_is_classified(api, error_type, kind):
    error = {"type": "error", "error": {"type": error_type, "message": "Sorry"}}
    api.will_stream(*text(0, "Hello"), error)
    assert (await api.failure()).kind == kind


@pytest.mark.parametrize(
    ("reason", "kind"), [("refusal", "refused"), ("model_context_window_exceeded", "context")]
)
async def test_a_reply_that_the_api_stopped_is_not_returned(api, reason, kind):
    api.will_stream(*text(0, "Hello"), *stop(reason))
    assert (await api.failure()).kind == kind


@pytest.mark.parametrize(
    ("status", "message", "fields", "kind"),
    [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", {}, "context"),
        (400, "input length and `max_tokens` exceed context limit", {}, "context"),
        (400, "Your credit balance is too low", {}, "fatal"),
        (429, "no", {"details": {"error_code": "enforced_spend_limit_reached"}}, "fatal"),
    ],
)
async def test_the_wording_of_an_error_is_understood(api, status, message, fields, kind):
    api.will_fail(status, message, **fields)
    assert (await api.failure()).kind == kind


async def test_thinking_whose_signature_is_refused_is_left_out(api):
    api.will_fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    await api.ask(HI, [Thinking("anthropic", SIGNED), Text("Hello")], HI)
    assert [SIGNED in body["messages"][1]["content"] for body in api.bodies] == [True, False]


async def test_an_image_may_have_5_mib_of_base64(api):
    largest = "R0lGODlh".ljust(5 * 2**20, "A")
    await api.ask([Image("image/gif", largest), Image("image/gif", largest + "AAAA")])
    assert [block["type"] for block in api.body["messages"][0]["content"]] == ["image", "text"]


def gif(name):
    return Image("image/gif", f"R0lGODlh{name:A<4}")


def images_in(body):
    return "".join(re.findall(r"R0lGODlh(\w)", str(body)))


WITH_IMAGES = (
    [gif("a"), gif("b")],
    [ToolCall("x", "look"), ToolCall("y", "look")],
    [
        ToolResult("x", (gif("c"), Text("Timed out")), is_error=True),
        ToolResult("y", (Text("Here"), gif("d"))),
        gif("e"),
    ],
)


async def test_the_images_of_a_failed_result_follow_all_the_results(api):
    await api.ask(*WITH_IMAGES)
    failed, other, label, moved, last = api.body["messages"][2]["content"]
    assert failed["is_error"]
    assert [part["text"] for part in failed["content"]] == [
        "Timed out",
        "[images follow the results]",
    ]
    assert label["text"] == "[images from call x]"
    assert [images_in(each) for each in (other, moved, last)] == ["d", "c", "e"]


@pytest.mark.parametrize(
    ("path", "kept"),
    [
        ("messages.0.content.1", "adce"),
        ("messages.2.content.1.tool_result.content.1", "abce"),
        ("messages.2.content.3", "abde"),
        ("messages.2.content.4", "abdc"),
        pytest.param("messages.2.content.2", "dce", id="a path to text"),
        pytest.param("messages.9.content.0", "dce", id="a path to nothing"),
    ],
)
async def test_only_the_image_that_an_error_names_is_left_out(api, path, kept):
    api.will_fail(400, f"{path}.image.source.base64.data: image dimensions exceed 8000 pixels")
    async with api.open_model() as model:
        for _ in range(2):
            await model.respond(request_of(*WITH_IMAGES))
    assert [images_in(body) for body in api.bodies] == ["abdce", kept, kept]


async def test_many_bad_images_do_not_cost_a_request_each(api):
    for index in range(9):
        api.will_fail(400, f"messages.0.content.{index}.image.source.base64.data: too wide")
    await api.ask([gif(name) for name in "abcdefghijkl"], HI, [gif("z")])
    assert [images_in(body) for body in api.bodies[-2:]] == ["ijklz", "z"]
