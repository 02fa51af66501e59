import json

import pytest

from host_core import Image, ModelReply, Text, Thinking, ToolCall, ToolResult, ToolSpec, Usage
from mcpl_host_openai import mcpl_models
from mock_api import mock_api, request_of

HI = [Text("Hi")]


@pytest.fixture
def api():
    with mock_api(*mcpl_models(), [delta(content="ok"), finish("stop")], "/v1") as api:
        yield api


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


def fragment(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def finish(reason):
    return {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]}


async def test_a_streamed_round_is_put_together(api):
    usage = {"prompt_tokens": 120, "completion_tokens": 9}
    api.will_stream(
        delta(role="assistant", content=None),
        delta(content="One "),
        delta(content="moment."),
        fragment('{"at": ', "look", index=0, id="a"),
        fragment("", "wait", index=1, id="b"),
        fragment('"sky"}', index=0),
        finish("tool_calls"),
        {"choices": [], "usage": usage | {"prompt_tokens_details": {"cached_tokens": 100}}},
        "data: [DONE]",
    )
    assert await api.ask() == ModelReply(
        (Text("One moment."), ToolCall("a", "look", {"at": "sky"}), ToolCall("b", "wait", {})),
        usage=Usage(input_tokens=120, output_tokens=9, cache_read_tokens=100),
    )
    assert api.body["stream_options"] == {"include_usage": True}


async def test_images_in_results_follow_all_the_tool_messages(api):
    image = Image("image/gif", "R0lGODlh")
    await api.ask(
        [Text("One"), Text("Two")],
        [Text("Wait"), ToolCall("a", "look", {"at": "sky"}), ToolCall("b", "look")],
        [ToolResult("a", (image,)), ToolResult("b", (Text("Dark"),), is_error=True), Text("Well?")],
        tools=[ToolSpec("look", "Looks.", {})],
    )
    calls = [
        {"id": each, "type": "function", "function": {"name": "look", "arguments": arguments}}
        for each, arguments in [("a", '{"at": "sky"}'), ("b", "{}")]
    ]
    parts = [
        {"type": "text", "text": "[images from call a]"},
        {"type": "image_url", "image_url": {"url": "data:image/gif;base64,R0lGODlh"}},
        {"type": "text", "text": "Well?"},
    ]
    schema = {"type": "object", "properties": {}}
    function = {"name": "look", "description": "Looks.", "parameters": schema}
    assert api.path == "/v1/chat/completions"
    assert api.body["tools"] == [{"type": "function", "function": function}]
    assert api.body["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "One\nTwo"},
        {"role": "assistant", "content": "Wait", "tool_calls": calls},
        {"role": "tool", "tool_call_id": "a", "content": "[images follow the results]"},
        {"role": "tool", "tool_call_id": "b", "content": "[error]\nDark"},
        {"role": "user", "content": parts},
    ]


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [fragment('{"n": 1}', "look"), fragment("", "look"), fragment('{"n": 2}')],
            id="no ids or indexes",
        ),
        pytest.param(
            [fragment(f'{{"n": {n}}}', "look", index=0, id=f"id{n}") for n in (1, 2)],
            id="one index",
        ),
        pytest.param(
            [fragment(f'{{"n": {n}}}', "look", index=n, id="same") for n in (1, 2)],
            id="one id",
        ),
        pytest.param(
            [
                fragment(piece, "look", index=n, id=f"id{n}")
                for n in (1, 2)
                for piece in ('{"n": ', f"{n}}}", "")
            ],
            id="name and id in every fragment",
        ),
        pytest.param([fragment({"n": n}, "look") for n in (1, 2)], id="arguments as objects"),
    ],
)
async def test_calls_are_told_apart(api, fragments):
    api.will_stream(*fragments, finish("stop"))
    first, second = (await api.ask()).content
    assert [(c.name, c.arguments) for c in (first, second)] == [("look", {"n": n}) for n in (1, 2)]
    assert "" != first.id != second.id != ""


async def test_a_call_cut_off_before_its_arguments_is_dropped(api):
    api.will_stream(delta(content="Wait"), fragment("", "look", id="a"), finish("length"))
    assert await api.ask() == ModelReply((Text("Wait"),), truncated=True)


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning"])
async def test_reasoning_is_thinking_and_goes_back_under_its_field(api, field):
    api.will_stream(
        delta(**{field: "Let me "}), delta(**{field: "see."}, content="Yes"), finish("stop")
    )
    thinking, text = (await api.ask()).content
    assert (type(thinking), text) == (Thinking, Text("Yes"))
    await api.ask(HI, [thinking, text], HI)
    assert api.body["messages"][2] == {"role": "assistant", "content": "Yes", field: "Let me see."}


async def test_reasoning_details_go_back_whole(api):
    piece = {"type": "reasoning.text", "index": 0}
    sealed = [{"type": "reasoning.encrypted", "index": 0, "data": data} for data in "ab"]
    api.will_stream(
        delta(reasoning_details=[piece | {"text": "Let me ", "signature": None}]),
        delta(reasoning_details=[piece | {"text": "see."}]),
        delta(reasoning_details=[piece | {"signature": "sig"}, *sealed], content="Yes"),
        finish("stop"),
    )
    await api.ask(HI, (await api.ask()).content, HI)
    whole = piece | {"text": "Let me see.", "signature": "sig"}
    assert api.body["messages"][2]["reasoning_details"] == [whole, *sealed]


async def test_a_server_that_wants_max_completion_tokens_gets_it(api):
    api.will_fail(400, "'max_tokens' is not supported. Use 'max_completion_tokens' instead.")
    async with api.open_model() as model:
        await model.respond(request_of())
        await model.respond(request_of())
    limits = [(body.get("max_tokens"), body.get("max_completion_tokens")) for body in api.bodies]
    assert limits == [(4000, None), (None, 4000), (None, 4000)]


async def test_a_complaint_about_both_limits_is_answered_once(api):
    for _ in range(2):
        api.will_fail(400, "max_tokens or max_completion_tokens is too large for the context size")
    assert (await api.failure()).kind == "context"


@pytest.mark.parametrize("end", ["cleanly", "abruptly"])
async def test_a_stream_without_a_finish_reason_is_transient(api, end):
    api.will_stream(delta(content="Hello"), fragment("{", "look", id="a"), end=end)
    assert (await api.failure()).kind == "transient"


@pytest.mark.parametrize(
    ("last", "kind"),
    [
        (finish("error"), "transient"),
        (finish("content_filter"), "refused"),
        ({"error": "the runner stopped"}, "transient"),
        ({"error": {"code": 502, "message": "Upstream failed"}}, "transient"),
        ({"error": {"code": 402, "message": "No credits"}}, "fatal"),
        ({"error": {"code": 400, "message": "Exceeds the context size"}}, "context"),
    ],
)
async def test_a_failure_in_the_stream_is_classified(api, last, kind):
    api.will_stream(delta(content="Hello"), last, "data: [DONE]")
    assert (await api.failure()).kind == kind


@pytest.mark.parametrize(
    ("status", "message", "fields", "kind"),
    [
        (400, "too much", {"code": "context_length_exceeded"}, "context"),
        (400, "This model's maximum context length is 4096 tokens", {}, "context"),
        (400, "the request exceeds the available context size", {}, "context"),
        (500, "Context size has been exceeded.", {}, "context"),
        (429, "You exceeded your current quota", {"code": "insufficient_quota"}, "fatal"),
        (429, "Request too large for m on tokens per min (TPM): Limit 30000", {}, "context"),
        (429, "no", {"code": "project_spend_limit_exceeded"}, "fatal"),
    ],
)
async def test_the_wording_of_an_error_is_understood(api, status, message, fields, kind):
    api.will_fail(status, message, **fields)
    assert (await api.failure()).kind == kind


@pytest.mark.parametrize(
    ("complaint", "culprit"),
    [("property 'reasoning' is unsupported", "Hmm"), ("not a multimodal model", "R0lGODlh")],
)
async def test_what_the_server_complains_of_is_left_out(api, complaint, culprit):
    api.will_fail(400, complaint)
    thinking = Thinking("openai", {"message_fields": {"reasoning": "Hmm"}})
    await api.ask([Image("image/gif", "R0lGODlh")], [thinking, Text("Hello")], HI)
    assert [culprit in str(body) for body in api.bodies] == [True, False]


# What vendors add to a reply, and want back.


def signed(signature):
    return {"extra_content": {"google": {"thought_signature": signature}}}


def signatures_in(body):
    calls = [call for message in body["messages"] for call in message.get("tool_calls", [])]
    return [c.get("extra_content", {}).get("google", {}).get("thought_signature") for c in calls]


def answered(content):
    """Returns a conversation in which the model wrote `content` and got its calls' results."""
    calls = [block for block in content if isinstance(block, ToolCall)]
    return [HI, content, [ToolResult(call.id, (Text("done"),)) for call in calls]]


@pytest.mark.parametrize(
    ("fragments", "signatures"),
    [
        pytest.param(
            [fragment("{}", "look", id="a", **signed("one")), fragment("{}", "wait", id="b")],
            ["one", None],
            id="with the call",
        ),
        pytest.param(
            [fragment("{}", "look", id="bad id", **signed(each)) for each in ("one", "two")],
            ["one", "two"],
            id="with ids that are replaced",
        ),
        pytest.param(
            [
                *(fragment("{}", "look", index=index) for index in (0, 1, 2)),
                delta(tool_calls=[{"index": 1, **signed("two")}]),
                delta(tool_calls=[{"index": 1, **signed("")}]),
            ],
            [None, "two", None],
            id="later, by index",
        ),
        pytest.param(
            [
                *(fragment("{}", "look", index=0, id=each) for each in "ab"),
                delta(tool_calls=[{"index": 0, "id": "a", **signed("one")}]),
            ],
            ["one", None],
            id="later, by id",
        ),
    ],
)
async def test_a_signature_goes_back_on_its_own_call(api, fragments, signatures):
    api.will_stream(*fragments, finish("stop"))
    await api.ask(*answered((await api.ask()).content))
    assert signatures_in(api.body) == signatures


async def test_signatures_and_empty_reasoning_survive_a_restart(api, mcpl_rig, stand_in_server):
    call = fragment("{}", "chat--read", id="a", **signed("one"))
    api.will_stream(delta(reasoning_content=""), call, finish("tool_calls"))
    await mcpl_rig.start(stand_in_server, plugins=["openai"], model=api.settings)
    await mcpl_rig.turn(stand_in_server, "a")
    await mcpl_rig.stop()
    await mcpl_rig.start(stand_in_server, plugins=["openai"], model=api.settings)
    await mcpl_rig.turn(stand_in_server, "a")
    assert [signatures_in(body) for body in api.bodies] == [[], ["one"], ["one"]]
    assert api.body["messages"][2]["reasoning_content"] == ""


async def test_geminis_thoughts_are_not_text_and_a_messages_signature_goes_back(api):
    thought = {"extra_content": {"google": {"thought": True}}}
    api.will_stream(
        delta(content="<thought>Ann is ", **thought),
        delta(content="leaving.", **thought),
        delta(content="</thought>Yes"),
        delta(content="", **signed("one")),
        finish("stop"),
    )
    await api.ask(HI, (await api.ask()).content, HI)
    assert api.body["messages"][2] == {"role": "assistant", "content": "Yes", **signed("one")}


UNSIGNED = "Function call is missing a thought_signature in functionCall parts."
PLACEHOLDER = "skip_thought_signature_validator"
SIGNED_CALL = [Thinking("openai", {"call_fields": signed("one")}), ToolCall("c", "look")]


async def test_unsigned_calls_get_googles_placeholder_once_the_server_asks(api):
    api.will_answer(400, json.dumps([{"error": {"code": 400, "message": UNSIGNED}}]))
    unsigned = answered([ToolCall("a", "look"), ToolCall("b", "look")])
    async with api.open_model() as model:
        for _ in range(2):
            await model.respond(request_of(*unsigned, *answered(SIGNED_CALL)[1:]))
    before, *after = map(signatures_in, api.bodies)
    assert (before, after) == ([None, None, "one"], [[PLACEHOLDER, None, "one"]] * 2)


async def test_a_signature_that_is_no_longer_valid_is_replaced(api):
    api.will_fail(400, "Corrupted thought signature.")
    api.will_fail(400, UNSIGNED)
    await api.ask(*answered(SIGNED_CALL))
    assert [signatures_in(body) for body in api.bodies] == [["one"], [None], [PLACEHOLDER]]


async def test_a_gateway_that_refuses_its_own_signatures_gets_none(api):
    api.will_fail(400, "messages.2.tool_calls.0: property 'extra_content' is unsupported")
    await api.ask(*answered(SIGNED_CALL))
    assert [signatures_in(body) for body in api.bodies] == [["one"], [None]]


def reasoning_in(body):
    return [m.get("reasoning_content") for m in body["messages"] if m["role"] == "assistant"]


def reasoned(text):
    return [Thinking("openai", {"message_fields": {"reasoning_content": text}}), Text("Yes")]


@pytest.mark.parametrize(
    "complaint",
    [
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        "Missing `reasoning_content` field in the assistant message at message index 2.",
        "thinking is enabled but reasoning_content is missing in assistant tool call message",
    ],
)
async def test_reasoning_that_the_server_misses_is_filled_in(api, complaint):
    for _ in range(2):
        api.will_fail(400, complaint)
    await api.ask(*answered([ToolCall("a", "look")]), reasoned(""), HI, reasoned("Hmm"), HI)
    sent = [reasoning_in(body) for body in api.bodies]
    assert sent == [[None, "", "Hmm"], [" ", "", "Hmm"], [" ", " ", "Hmm"]]


async def test_a_workaround_that_did_not_help_is_not_kept(api):
    for _ in range(2):
        api.will_fail(400, "reasoning_content: not permitted. tool_call_id: required")
    async with api.open_model() as model:
        await model.respond(request_of(HI, HI, HI, reasoned("Hmm"), HI))
    assert reasoning_in(api.body) == [None, None]


def text_part(text):
    return {"type": "text", "text": text}


async def test_thinking_parts_are_not_text_and_go_back_as_parts(api):
    api.will_stream(
        delta(content=[{"type": "thinking", "thinking": [text_part("Let me ")]}]),
        delta(content=[{"type": "thinking", "thinking": "see.", "closed": True}, text_part("Hel")]),
        delta(content=[{"type": "reference", "reference_ids": [1]}, text_part("lo")]),
        delta(content=[{"type": "reasoning", "text": "Ann is leaving."}]),
        delta(content=" Ann."),
        finish("stop"),
    )
    thinking, text = (await api.ask()).content
    assert (type(thinking), text) == (Thinking, Text("Hello Ann."))
    await api.ask(HI, [thinking, text], HI)
    assert api.body["messages"][2]["content"] == [
        {"type": "thinking", "thinking": [text_part("Let me see.")], "closed": True},
        text_part("Hello Ann."),
    ]


# Choosing the API.

NO_TOOLS = "Function tools with reasoning_effort are not supported for m in /v1/chat/completions."


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, f"{NO_TOOLS} Please use /v1/responses instead."),
        (400, f"{NO_TOOLS} To use function tools, use /v1/responses or set reasoning_effort."),
        (404, "This model is only supported in v1/responses and not in v1/chat/completions."),
        (400, NO_TOOLS),
        (400, 'model "gpt-5.3-codex" is not accessible via the /chat/completions endpoint'),
    ],
)
async def test_a_model_that_needs_the_responses_api_names_the_setting(api, status, message):
    api.will_fail(status, message, param="reasoning_effort")
    error = await api.failure(HI, reasoned("Hmm"), HI, tools=[ToolSpec("look", "Looks.", {})])
    assert 'model.api = "responses"' in str(error)
    assert (error.kind, error.may_be_refusal, error.rejected_tool) == ("fatal", False, None)
    assert len(api.bodies) == 1


@pytest.mark.parametrize(
    ("status", "message", "kind"),
    [
        (400, "Invalid 'messages[1].content': cannot read 'use /v1/responses'", "refused"),
        (502, "The only upstream, /v1/responses, is down", "transient"),
    ],
)
async def test_other_mentions_of_the_responses_api_are_not_advice(api, status, message, kind):
    api.will_fail(status, message)
    assert (await api.failure()).kind == kind


async def test_images_that_need_the_responses_api_do_not_stop_the_model(api):
    api.will_fail(400, "Image inputs are only supported in the Responses API.")
    await api.ask([Image("image/gif", "R0lGODlh"), *HI])
    assert ["R0lGODlh" in str(body) for body in api.bodies] == [True, False]
