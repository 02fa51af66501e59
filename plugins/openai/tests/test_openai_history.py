import base64
import json
import re

import pytest

from host_core import Image, Text, Thinking, ToolCall, ToolResult, ToolSpec

HI = [Text("Hi")]
DONE = (Text("done"),)


def encoded(content):
    return base64.b64encode(content).decode()


def texts_in(body):
    return [(m["role"], m["content"]) for m in body["messages"] if m["role"] != "system"]


def images_in(body):
    urls = [part["image_url"]["url"] for part in body["messages"][-1]["content"]]
    return [tuple(url.removeprefix("data:").split(";base64,")) for url in urls]


def calls_in(body):
    return [
        ToolCall(call["id"], call["function"]["name"], json.loads(call["function"]["arguments"]))
        for message in body["messages"]
        for call in message.get("tool_calls", [])
    ]


def answered_in(body):
    return [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]


@pytest.mark.parametrize(
    ("content", "mime_type"),
    [
        (b"\x89PNG\r\n\x1a\n", "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF87a", "image/gif"),
        (b"RIFF\n\0\0\0WEBP", "image/webp"),
    ],
)
async def test_an_image_is_sent_under_its_true_type(api, ask, content, mime_type):
    await ask([Image("image/bmp", encoded(content) + "\n")])
    assert images_in(api.body) == [(mime_type, encoded(content))]


@pytest.mark.parametrize(
    ("data", "reason"),
    [(encoded(b"<svg/>"), "not a PNG"), ("", "not a PNG"), ("né!", "not valid base64")],
)
async def test_an_unusable_image_becomes_a_stub(api, ask, data, reason):
    image = Image("image/png", data)
    await ask([image], [ToolCall("a", "look")], [ToolResult("a", (image,))])
    assert str(api.body).count(f"[image left out: {reason}") == 2


async def test_an_oversized_image_becomes_a_stub(api, ask):
    await ask([Image("image/gif", encoded(b"GIF89a") + "A" * 20 * 2**20)])
    assert texts_in(api.body) == [("user", "[image left out: too large]")]


async def test_a_message_with_nothing_to_send_is_skipped(api, ask):
    foreign = Thinking("another", {"signature": "x", "message_fields": {"reasoning": "x"}})
    await ask([Text("One"), Text(" ")], [foreign, Text("\n")], [Text("Two")])
    assert texts_in(api.body) == [("user", "One\nTwo")]


async def test_thinking_that_led_to_nothing_is_skipped(api, ask):
    thought = "hm"
    await ask(
        [Text("One")],
        [Thinking("openai", {"message_fields": {"reasoning": thought}})],
        [Text("Two")],
    )
    assert texts_in(api.body) == [("user", "One\nTwo")]


async def test_blank_input_and_results_say_that_they_are_empty(api, ask):
    await ask([Text("")], [ToolCall("a", "look")], [ToolResult("a", (Text(" "),))], system=" ")
    assert str(api.body).count("[empty]") == 2
    assert "system" not in str(api.body)


async def test_call_ids_become_valid_and_unique_and_stay_the_same(api, ask):
    stored = ["fine", "fine", "", "a b.c", "x" * 99]
    calls = [ToolCall(each, "look") for each in stored]
    results = [ToolResult(each, DONE) for each in stored]
    await ask(HI, calls, results)
    earlier = [call.id for call in calls_in(api.body)]
    await ask(HI, calls, results, calls, results)
    ids = [call.id for call in calls_in(api.body)]
    assert ids == answered_in(api.body)
    assert (ids[0], ids[:5], len(set(ids))) == ("fine", earlier, 10)
    assert all(re.fullmatch(r"\w{1,40}", each) for each in ids)


async def test_a_malformed_call_can_be_replayed(api, ask):
    await ask(HI, [ToolCall("a", "made.up", unparsed='{"to":')], [ToolResult("a", DONE)])
    assert calls_in(api.body) == [ToolCall("a", "made_up", {"invalid_json": '{"to":'})]


async def test_half_a_surrogate_pair_is_replaced(api, ask):
    await ask([Text("é \ud83d")])
    assert texts_in(api.body) == [("user", "é ?")]


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        ({}, {}),
        ({"type": ["object", "null"], "properties": None, "required": None}, {}),
        (
            {"properties": {"a": {}}, "required": ["a"], "oneOf": [{"properties": {"b": {}}}]},
            {"properties": {"a": {}, "b": {}}, "required": ["a"]},
        ),
        (
            {"properties": {"a": {"anyOf": [{"type": "array"}]}}},
            {"properties": {"a": {"anyOf": [{"type": "array", "items": {}}]}}},
        ),
    ],
)
async def test_a_schema_becomes_one_plain_object(api, ask, schema, expected):
    before = json.dumps(schema)
    await ask(tools=[ToolSpec("look", "Looks.", schema)])
    assert (
        api.body["tools"][0]["function"]["parameters"]
        == {"type": "object", "properties": {}} | expected
    )
    assert json.dumps(schema) == before
