"""What the providers share: first the kit alone, then each API through its plugin."""

import base64
import json
import re
import subprocess
import sys
import time
import traceback
from email.utils import formatdate

import anyio
import pytest

import mcpl_host_anthropic
import mcpl_host_openai
from host_core import (
    ConfigError,
    Image,
    ModelError,
    ModelReply,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from host_core.providers import ResilientModel, Rules, failure_of, says_too_long
from mock_api import mock_api, request_of

HI = [Text("Hi")]
DONE = (Text("done"),)
OLD_IMAGE = Image("image/gif", "R0lGODlhb2xk")
NEW_IMAGE = Image("image/gif", "R0lGODlhbmV3")
RULES = Rules(
    call_id_pattern=r"\w{1,40}",
    max_image_base64_bytes=100,
    takes_thinking=lambda thinking: thinking.provider == "ours",
)


def encoded(content):
    return base64.b64encode(content).decode()


class Kit:
    """A provider without HTTP. It plays its outcomes in order, and records what it was to send."""

    def __init__(self, *outcomes):
        self.outcomes = list(outcomes)
        self.requests = []
        self.model = ResilientModel(send=self.send, explain=lambda _: None, rules=RULES, key=None)

    async def send(self, request):
        self.requests.append(request)
        outcome = self.outcomes.pop(0) if self.outcomes else ModelReply()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    async def ask(self, *contents, **fields):
        return await self.model.respond(request_of(*contents, **fields))

    async def sent(self, *contents):
        await self.ask(*contents)
        return [list(message.content) for message in self.requests[-1].messages]


def rejected(about):
    return failure_of(400, "no", {}, about=about)


# The kit: stored messages and schemas.


@pytest.mark.parametrize(
    ("content", "mime_type"),
    [
        (b"\x89PNG\r\n\x1a\n", "image/png"),
        (b"\xff\xd8\xff\xe0", "image/jpeg"),
        (b"GIF87a", "image/gif"),
        (b"RIFF\n\0\0\0WEBP", "image/webp"),
    ],
)
async def test_an_image_is_sent_under_its_true_type(content, mime_type):
    sent = await Kit().sent([Image("image/bmp", encoded(content) + "\n")])
    assert sent == [[Image(mime_type, encoded(content))]]


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (encoded(b"<svg/>"), "not a PNG, JPEG, GIF or WebP"),
        ("", "not a PNG, JPEG, GIF or WebP"),
        ("né!", "not valid base64"),
        (encoded(b"GIF89a" * 20), "too large"),
    ],
)
async def test_an_unusable_image_becomes_a_stub(data, reason):
    image, stub = Image("image/png", data), Text(f"[image left out: {reason}]")
    call = ToolCall("a", "look")
    sent = await Kit().sent([image], [call], [ToolResult("a", (image,))])
    assert sent == [[stub], [call], [ToolResult("a", (stub,))]]


@pytest.mark.parametrize(
    "said",
    [
        pytest.param([Text("\n")], id="blank text"),
        pytest.param([Thinking("ours", {})], id="thinking that led to nothing"),
    ],
)
async def test_a_message_with_nothing_to_send_is_skipped(said):
    sent = await Kit().sent([Text("One"), Text(" ")], said, [Text("Two")])
    assert sent == [[Text("One"), Text("Two")]]


async def test_only_thinking_that_the_api_takes_goes_back():
    ours, theirs = Thinking("ours", {}), Thinking("theirs", {})
    assert await Kit().sent(HI, [theirs, ours, *HI], HI) == [HI, [ours, *HI], HI]


async def test_blank_input_and_results_say_that_they_are_empty():
    call, empty = ToolCall("a", "look"), Text("[empty]")
    sent = await Kit().sent([Text("")], [call], [ToolResult("a", (Text(" "),))])
    assert sent == [[empty], [call], [ToolResult("a", (empty,))]]


async def test_call_ids_become_valid_and_unique_and_stay_the_same():
    stored = ["fine", "fine", "", "a b.c", "x" * 99]
    round_ = [ToolCall(each, "look") for each in stored], [ToolResult(i, DONE) for i in stored]
    earlier = await Kit().sent(HI, *round_)
    later = await Kit().sent(HI, *round_, *round_)
    ids = [call.id for call in later[1] + later[3]]
    assert ids == [result.call_id for result in later[2] + later[4]]
    assert (ids[0], later[:3], len(set(ids))) == ("fine", earlier, 10)
    assert all(re.fullmatch(RULES.call_id_pattern, each) for each in ids)


async def test_a_malformed_call_can_be_replayed():
    call = ToolCall("a", "made.up", unparsed='{"to":')
    sent = await Kit().sent(HI, [call], [ToolResult("a", DONE)])
    assert sent[1] == [ToolCall("a", "made_up", {"invalid_json": '{"to":'})]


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
async def test_a_schema_becomes_one_plain_object(schema, expected):
    kit, before = Kit(), json.dumps(schema)
    await kit.ask(tools=[ToolSpec("look", "Looks.", schema)])
    assert kit.requests[0].tools[0].input_schema == {"type": "object", "properties": {}} | expected
    assert json.dumps(schema) == before


# The kit: replies.


@pytest.mark.parametrize(
    ("arguments", "parsed"),
    [
        ('{"at": "sky"}', {"at": "sky"}),
        (" ", {}),
        ('{"at": "sk', None),
        ("[1]", None),
        ('{"at": NaN}', None),
    ],
)
async def test_arguments_are_parsed_only_if_they_are_a_json_object(arguments, parsed):
    call = ToolCall("a", "look", unparsed=arguments)
    reply = await Kit(ModelReply((Text(""), call))).ask()
    assert reply.content == (call if parsed is None else ToolCall("a", "look", parsed),)


async def test_a_call_cut_off_before_its_arguments_is_dropped():
    cut_off = ModelReply((Text("Wait"), ToolCall("a", "look", unparsed="")), truncated=True)
    assert await Kit(cut_off).ask() == ModelReply((Text("Wait"),), truncated=True)


async def test_missing_and_repeated_ids_are_replaced():
    kit = Kit(ModelReply(tuple(ToolCall(each, "look") for each in ("old", "new", "new", ""))))
    reply = await kit.ask(HI, [ToolCall("old", "look")], [ToolResult("old", DONE)])
    ids = [call.id for call in reply.content]
    assert ids[1] == "new"
    assert len(set(ids) - {"old", ""}) == 4


# The kit: failures.


@pytest.mark.parametrize(
    ("status", "about", "kind"),
    [
        *((status, None, "transient") for status in (408, 409, 429, 500, 529)),
        *((status, None, "fatal") for status in (401, 402, 404)),
        *((status, None, "refused") for status in (400, 403, 422)),
        (413, None, "context"),
        (500, "length", "context"),
        (429, "length", "transient"),
        (429, "quota", "fatal"),
    ],
)
def test_a_failure_is_classified(status, about, kind):
    assert failure_of(status, "no", {}, about=about).kind == kind


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
def test_retry_after_is_read(headers, seconds):
    assert failure_of(429, "slow down", headers).retry_after == seconds


def test_retry_after_may_be_a_date():
    headers = {"Retry-After": formatdate(time.time() + 600, usegmt=True)}
    assert 500 < failure_of(503, "later", headers).retry_after <= 600


@pytest.mark.parametrize("failure", [rejected("images"), failure_of(413, "too large", {})])
async def test_a_rejected_image_is_left_out_from_then_on(failure):
    kit = Kit(failure)
    for _ in range(2):
        sent = await kit.sent(HI, [ToolCall("a", "look")], [ToolResult("a", (OLD_IMAGE,))])
        assert "image left out" in sent[2][0].text
    assert len(kit.requests) == 3


async def test_older_images_are_left_out_before_the_newest():
    [[stub], _, newest] = await Kit(rejected("images")).sent([OLD_IMAGE], HI, [NEW_IMAGE])
    assert "image left out" in stub.text
    assert newest == [NEW_IMAGE]


async def test_an_image_is_kept_if_leaving_it_out_did_not_help():
    kit = Kit(rejected("images"), rejected("images"))
    with pytest.raises(ModelError, match="400: no"):
        await kit.ask([OLD_IMAGE])
    assert await kit.sent([OLD_IMAGE]) == [[OLD_IMAGE]]


async def test_rejected_thinking_is_left_out_and_newer_thinking_kept():
    stale, fresh = ([Thinking("ours", {"thought": each}), *HI] for each in ("stale", "fresh"))
    kit = Kit(rejected("thinking"))
    assert await kit.sent(HI, stale, HI) == [HI, HI, HI]
    assert await kit.sent(HI, stale, HI, fresh, HI) == [HI, HI, HI, fresh, HI]


async def test_an_unforeseen_exception_is_a_fatal_model_error():
    with pytest.raises(ModelError, match="KeyError") as caught:
        await Kit(KeyError("index")).ask()
    assert caught.value.kind == "fatal"


# Each API. A function writes the stream of one round: some text, or a call of the tool so named.


def messages_round(text=None, tool=None):
    call = {"type": "tool_use", "id": "a", "name": tool}
    block = call if tool else {"type": "text", "text": text}
    return [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "message_delta", "delta": {"stop_reason": "tool_use" if tool else "end_turn"}},
        {"type": "message_stop"},
    ]


def chat_round(text=None, tool=None):
    delta = {"tool_calls": [{"id": "a", "function": {"name": tool}}]} if tool else {"content": text}
    return [{"choices": [{"delta": delta, "finish_reason": "tool_calls" if tool else "stop"}]}]


def responses_round(text=None, tool=None):
    call = {"type": "function_call", "call_id": "a", "name": tool}
    item = call if tool else {"type": "message", "content": [{"type": "output_text", "text": text}]}
    return [{"type": "response.completed", "response": {"output": [item]}}]


APIS = {
    "messages": (mcpl_host_anthropic, messages_round, {}),
    "chat": (mcpl_host_openai, chat_round, {}),
    "responses": (mcpl_host_openai, responses_round, {"base_url": None, "api_key": "sk-written"}),
}
with_a_base_url = pytest.mark.parametrize("api", ["messages", "chat"], indirect=True)


@pytest.fixture(params=APIS)
def api(request):
    plugin, round_of, settings = APIS[request.param]
    with mock_api(*plugin.mcpl_models(), round_of("ok")) as api:
        api.settings |= settings
        api.round_of = round_of
        yield api


async def test_a_host_retries_calls_a_tool_and_posts_the_answer(api, mcpl_rig, stand_in_server):
    api.will_fail(503, "later", {"Retry-After": "0"})
    api.will_stream(*api.round_of(tool="chat--read"))
    api.will_stream(*api.round_of("All read."))
    model = {key: value for key, value in api.settings.items() if value}
    await mcpl_rig.start(stand_in_server, plugins=[api.provider.name], model=model)
    await mcpl_rig.turn(stand_in_server, "a", text="Please read it")
    assert stand_in_server.calls("read") == [{}]
    assert stand_in_server.posts == [("a", "All read.")]
    failed, first, second = api.bodies
    assert failed == first
    assert "Please read it" in str(first)
    assert ["'contents'" in str(body) for body in (first, second)] == [False, True]


START_A_HOST = """
import json, sys, anyio
from pathlib import Path
from host_core import Config, Host
from host_core.cli import main

def report():
    print([sdk for sdk in ("anthropic", "openai") if sdk in sys.modules], file=sys.stderr)

async def start():
    config = Config.from_mapping({"model": json.loads(sys.argv[1])}, Path.cwd())
    async with Host(config, plugins=["anthropic", "openai"]):
        report()

main(["--help"], standalone_mode=False)
report()
anyio.run(start)
"""


@with_a_base_url
@pytest.mark.slow
def test_only_the_sdk_of_the_picked_provider_is_imported(api, tmp_path):
    command = [sys.executable, "-c", START_A_HOST, json.dumps(api.settings)]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.stderr.splitlines() == ["[]", str([api.provider.name])]


async def test_a_status_is_reported_and_left_for_the_host_to_retry(api):
    api.will_fail(429, "slow down", {"Retry-After": "7"})
    error = await api.failure()
    assert (error.kind, error.retry_after, len(api.bodies)) == ("transient", 7, 1)
    assert "429: slow down" in str(error)


async def test_a_lost_connection_is_transient(api):
    api.will_hang_up()
    assert (await api.failure()).kind == "transient"


@pytest.mark.parametrize("end", ["cleanly", "abruptly"])
async def test_a_stream_cut_short_is_transient(api, end):
    api.will_stream(*api.round_of("Hello")[:-1], end=end)
    assert (await api.failure()).kind == "transient"


async def test_cancelling_a_round_hangs_up(api):
    async with api.open_model() as model:
        api.will_stream(end="never")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(model.respond, request_of())
            assert await anyio.to_thread.run_sync(api.streaming.wait, 10)
            tasks.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(api.abandoned.wait, 10)
        assert (await model.respond(request_of())).content == (Text("ok"),)


@pytest.mark.parametrize("status", [400, 404, 500])
async def test_a_model_that_cannot_see_is_asked_again_without_images(api, status):
    api.will_fail(status, "Image input is not supported")
    assert (await api.ask([OLD_IMAGE])).content == (Text("ok"),)
    assert [OLD_IMAGE.data in str(body) for body in api.bodies] == [True, False]


async def test_what_no_api_takes_is_not_sent(api):
    foreign = {"signature": "foreign", "message_fields": {"reasoning": "foreign"}}
    await api.ask(
        [Text("é \ud83d"), Image("image/gif", encoded(b"GIF89a") + "A" * 20 * 2**20)],
        [Thinking("another", foreign), ToolCall("bad id", "look")],
        [ToolResult("bad id", DONE)],
        system=" ",
    )
    body = str(api.body)
    assert "é \ufffd" in body
    assert "[image left out: too large]" in body
    assert not re.search("foreign|bad id|system|instructions", body)


@with_a_base_url
async def test_the_limit_and_the_options_reach_the_request(api):
    api.settings.update(max_output_tokens=77, options={"temperature": 0.5})
    await api.ask()
    expected = {"model": "a-model", "stream": True, "max_tokens": 77, "temperature": 0.5}
    assert api.body.items() >= expected.items()


async def test_an_option_about_tools_goes_only_with_tools(api):
    api.settings["options"] = {"tool_choice": "auto"}
    await api.ask()
    await api.ask(tools=[ToolSpec("look", "Looks.", {})])
    assert [body.get("tool_choice") for body in api.bodies] == [None, "auto"]


@pytest.mark.parametrize("api", ["messages", "responses"], indirect=True)
async def test_the_hosted_api_needs_a_key_and_finds_it_in_the_environment(api, monkeypatch):
    variable = f"{api.provider.name.upper()}_API_KEY"
    api.settings.update(base_url=None, api_key=None)
    with pytest.raises(ConfigError, match=rf"model\.api_key.*{variable}"):
        await api.ask()
    monkeypatch.setenv(variable, "sk-ambient\n")
    await api.ask()
    assert "sk-ambient" in api.headers


@with_a_base_url
async def test_a_base_url_gets_only_the_key_in_the_settings(api, monkeypatch):
    for name in "API_KEY", "AUTH_TOKEN", "ADMIN_KEY":
        monkeypatch.setenv(f"{api.provider.name.upper()}_{name}", "sk-ambient")
    await api.ask()
    assert "sk-ambient" not in api.headers
    api.settings["api_key"] = "sk-written"
    await api.ask()
    assert "sk-written" in api.headers
    assert "sk-ambient" not in api.headers


async def test_an_error_never_quotes_the_key(api):
    api.settings["api_key"] = key = "sk-written"
    api.will_fail(401, f"{key} is not a key")
    report = "".join(traceback.format_exception(await api.failure()))
    assert "is not a key" in report
    assert key not in report


@with_a_base_url
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("api_key", "sk-one\ntwo"),
        ("base_url", "127.0.0.1:8080"),
        ("base_url", "http://127.0.0.1:port"),
        ("options", {"stream": False}),
    ],
)
async def test_a_bad_setting_is_named_at_start_up(api, name, value):
    api.settings[name] = value
    with pytest.raises(ConfigError, match=f"model.{name}"):
        async with api.open_model():
            pass


@pytest.mark.parametrize(
    ("api", "choice", "expected"),
    [
        ("messages", "chat", "Remove model.api: the provider anthropic has only one API"),
        ("chat", "completions", 'model.api must be "responses" or "chat", not "completions"'),
    ],
    indirect=["api"],
)
async def test_an_api_that_the_provider_lacks_is_refused(api, choice, expected):
    api.settings["api"] = choice
    with pytest.raises(ConfigError, match=expected):
        await api.ask()


@pytest.mark.parametrize(
    ("api", "choice", "path"),
    [("chat", "responses", "/responses"), ("responses", "chat", "/chat/completions")],
    indirect=["api"],
)
async def test_the_setting_chooses_the_api_whatever_the_address(api, choice, path):
    api.settings["api"] = choice
    api.will_stream(*APIS[choice][1]("Hello"))
    assert ((await api.ask()).content, api.path) == ((Text("Hello"),), path)


# Each API: a prompt that is too long.

TOO_LONG = {
    "xAI": "This model's maximum prompt length is 131072 but the request contains 537812 tokens",
    "Gemini": "The input token count (1196265) exceeds the maximum number of tokens allowed",
    "Vertex": "The input exceeds the maximum number of tokens",
    "Kimi": "Your request exceeded model token limit: 262144 (requested: 265424)",
    "Moonshot": "Invalid request: Input token length too long",
    "Mistral": "Prompt contains 9 tokens, too large for model with 8 maximum context length",
    "llama.cpp": "request (3000 tokens) exceeds the available context size (2048 tokens)",
    "Ollama": "the prompt is longer than the context length currently available to the model",
    "vLLM": "The decoder prompt (length 5951) is longer than the maximum model length of 4096.",
    "Bedrock": "Input is too long for requested model.",
    "Titan": "Too many input tokens. Max input tokens: 8192, request input token count: 9279",
    "Groq": "Please reduce the length of the messages or completion.",
    "Copilot": "prompt token count of 130000 exceeds the limit of 128000",
    "Qwen": "Range of input length should be [1, 30720]",
    "Z.ai": "Prompt exceeds max length",
    "TGI": "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096.",
}


@pytest.mark.parametrize("message", TOO_LONG.values(), ids=TOO_LONG)
def test_each_vendors_wording_for_a_long_prompt_is_known(message):
    assert says_too_long(message)


@pytest.mark.parametrize(
    "message",
    [
        "Too many tokens, please wait before trying again.",
        "max_tokens exceeds the limit of 8192",
        "Invalid 'input[3].name': string too long.",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
    ],
)
def test_other_limits_are_not_taken_for_a_long_prompt(message):
    assert not says_too_long(message)


async def test_a_long_prompt_is_recognised_in_each_shape_of_error(api):
    api.will_answer(400, json.dumps({"code": "invalid argument", "error": TOO_LONG["xAI"]}))
    api.will_answer(400, json.dumps([{"error": {"code": 400, "message": TOO_LONG["Gemini"]}}]))
    api.will_fail(400, TOO_LONG["Kimi"], type="invalid_request_error")
    api.will_stream({"type": "error", "error": {"message": TOO_LONG["vLLM"]}})
    assert [(await api.failure()).kind for _ in range(4)] == ["context"] * 4


# Each API: silent and malformed streams.


def chat_delta(**fields):
    return {"choices": [{"delta": fields}]}


def chat_call(**function):
    return chat_delta(tool_calls=[{"index": 0, "function": function}])


def block_of(kind, *deltas, **fields):
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": kind, **fields}}
    return [start, *({"type": "content_block_delta", "index": 0, "delta": d} for d in deltas)]


def responses_event(name, **fields):
    return {"type": f"response.{name}", **fields}


TEXT_TOKEN = {
    chat_round: [chat_delta(content="Hel")],
    messages_round: block_of("text", {"text": "Hel"}),
    responses_round: [responses_event("output_text.delta", delta="Hel")],
}
WRITING = [
    ("chat", TEXT_TOKEN[chat_round]),
    ("chat", [*TEXT_TOKEN[chat_round], 0.01, ": still here"]),
    ("chat", [chat_delta(reasoning_content="Hmm")]),
    ("chat", [chat_delta(reasoning_details=[{"type": "reasoning.text", "text": "Hmm"}])]),
    ("chat", [chat_call(name="look", arguments="{")]),
    ("messages", TEXT_TOKEN[messages_round]),
    ("messages", block_of("thinking", {"thinking": "Hmm"})),
    ("messages", block_of("tool_use", {"partial_json": "{"})),
    ("responses", TEXT_TOKEN[responses_round]),
    ("responses", [responses_event("reasoning_summary_text.delta", delta="Hmm")]),
    ("responses", [responses_event("function_call_arguments.delta", delta="{")]),
]
OPEN_REASONING = responses_event("output_item.added", item={"type": "reasoning"})
NOT_WRITING = [
    *((name, [": still here"]) for name in APIS),
    ("chat", [chat_delta(role="assistant", content="")]),
    ("chat", [chat_delta(reasoning_details=[{"type": "reasoning.encrypted", "data": "x"}])]),
    ("chat", [*TEXT_TOKEN[chat_round], chat_call(name="look", arguments="")]),
    ("messages", [{"type": "message_start", "message": {}}]),
    ("messages", block_of("thinking", {"thinking": ""}, {"signature": "sig"})),
    ("messages", [*TEXT_TOKEN[messages_round], *block_of("thinking")]),
    ("responses", [responses_event("created", response={})]),
    ("responses", [*TEXT_TOKEN[responses_round], OPEN_REASONING]),
]


@pytest.mark.parametrize(
    ("api", "events", "seconds"),
    [*((*case, 0.06) for case in WRITING), *((*case, 0.3) for case in NOT_WRITING)],
    indirect=["api"],
)
async def test_a_silent_stream_is_transient_and_is_hung_up_on(api, events, seconds):
    api.settings["idle_seconds"] = 0.06
    api.will_stream(*events, end="never")
    async with api.open_model() as model:
        started = time.monotonic()
        with pytest.raises(ModelError, match=f"silent for {seconds} s.*idle_seconds") as caught:
            await model.respond(request_of())
        assert time.monotonic() - started >= seconds
        assert caught.value.kind == "transient"
        assert await anyio.to_thread.run_sync(api.abandoned.wait, 10)


async def test_the_first_byte_may_take_ten_times_as_long(api):
    api.settings["idle_seconds"] = 0.15
    api.will_stream(0.8, *api.round_of("Hello"))
    assert (await api.ask()).content == (Text("Hello"),)


async def test_a_response_with_headers_and_no_body_is_hung_up_on(api):
    api.settings["idle_seconds"] = 0.02
    api.will_stream(end="never")
    with pytest.raises(ModelError, match=r"silent for 0\.2 s"):
        await api.ask()


@pytest.mark.parametrize("sign_of_life", [": still here", {"type": "ping"}])
async def test_what_the_sdk_hides_keeps_a_stream_alive(api, sign_of_life):
    api.settings["idle_seconds"] = 0.4
    api.will_stream(*TEXT_TOKEN[api.round_of], *[0.02, sign_of_life] * 30, *api.round_of("lo"))
    assert (await api.ask()).content[0].text.endswith("lo")


def completed(**response):
    return [responses_event("completed", response=response)]


STOPPED = {"chat": chat_round(""), "messages": messages_round("")[1:], "responses": completed()}
MALFORMED = [
    *((name, [f"event: x\ndata: {data}"]) for name in APIS for data in ("{", "null", "[1]", "7")),
    ("chat", [{"choices": "none"}]),
    ("chat", [{"choices": [{"delta": "Hello"}]}]),
    ("chat", [chat_delta(content=7)]),
    ("chat", [chat_delta(content=[{"type": "text", "text": 7}])]),
    ("chat", [chat_delta(reasoning_details=[7])]),
    ("chat", [chat_call(name=["look"])]),
    ("chat", [{"usage": {"prompt_tokens": "many"}}]),
    ("messages", [{"type": "content_block_start", "index": 0}]),
    ("messages", block_of("text", {"text": "Hello"})[1:]),
    ("messages", block_of("text", {"text": 7})),
    ("messages", block_of("text", text=7)),
    ("messages", block_of("tool_use", id=7, name="look")),
    ("messages", [{"type": "message_start", "message": {"usage": {"output_tokens": "many"}}}]),
    ("responses", [responses_event("output_item.done")]),
    *(
        ("responses", [responses_event("output_item.done", item=item)])
        for item in (
            {"type": "message", "content": "Hello"},
            {"type": "function_call"},
            {"type": "function_call", "name": "look", "arguments": 7},
        )
    ),
]


@pytest.mark.parametrize(
    ("api", "events"),
    [(name, events + STOPPED[name]) for name, events in MALFORMED],
    indirect=["api"],
)
async def test_a_malformed_chunk_is_transient(api, events):
    api.will_stream(*events)
    error = await api.failure()
    assert error.kind == "transient"
    assert str(error).startswith("The model's reply was malformed")


async def test_a_page_with_status_200_is_transient_and_points_to_the_address(api):
    api.will_answer(200, "<html>\n\n<p>Sign in</p>\n\n</html>", "text/html")
    error = await api.failure()
    assert error.kind == "transient"
    assert re.search(r"text/html.*model\.base_url", str(error))


# Each API: failures that are not about the request's content.

SPEND_LIMIT = "You have reached your specified API usage limits."
with_openai = pytest.mark.parametrize("api", ["chat", "responses"], indirect=True)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, SPEND_LIMIT),
        (400, "You have reached your specified workspace API usage limits."),
        (400, f'litellm.BadRequestError: AnthropicException - {{"message":"{SPEND_LIMIT}"}}'),
        (400, "Your credit balance is too low"),
        (400, "Budget has been exceeded! Current cost: 3"),
        (403, "Key limit exceeded"),
        (400, "API key expired."),
        (400, "Incorrect API key provided: ab***yz"),
        (400, "a-model is not a valid model ID"),
        (400, "Invalid model name passed in model=a-model"),
        (400, "Model Not Exist"),
        (402, "Pay more for this context length"),
        (404, "model: a-model"),
    ],
)
async def test_a_failure_that_needs_a_person_is_fatal(api, status, message):
    api.will_fail(status, message)
    error = await api.failure()
    assert (error.kind, error.may_be_refusal) == ("fatal", False)


@with_openai
@pytest.mark.parametrize(
    ("status", "body", "shown"),
    [
        (400, [{"error": {"code": 400, "message": "API key not valid."}}], "400: API key not"),
        (403, {"code": "denied", "error": "You have run out of credits"}, "403: You have run"),
        (429, {"error": "Your team has used all available credits"}, "429: Your team"),
        (400, {"error": {"message": "No such thing", "code": "model_not_found"}}, "No such"),
        (400, {"error": {"message": "Gone", "code": "model_decommissioned"}}, "Gone"),
        (400, {"error": {"message": "Failed", "metadata": {"raw": SPEND_LIMIT}}}, SPEND_LIMIT),
    ],
)
async def test_other_vendors_errors_are_unwrapped(api, status, body, shown):
    api.will_answer(status, json.dumps(body))
    error = await api.failure()
    assert error.kind == "fatal"
    assert shown in str(error)


async def test_a_spend_limit_inside_a_stream_is_fatal(api):
    error = {"type": "invalid_request_error", "message": SPEND_LIMIT}
    api.will_stream({"type": "error", "error": error})
    assert (await api.failure()).kind == "fatal"


@pytest.mark.parametrize(("status", "kind"), [(404, "fatal"), (502, "transient")])
async def test_the_words_of_a_web_page_are_ignored(api, status, kind):
    api.will_answer(status, "<html>An image of our context window</html>", "text/html")
    assert (await api.failure([OLD_IMAGE])).kind == kind
    assert len(api.bodies) == 1


async def test_a_quoted_message_does_not_pass_for_an_outage(api):
    api.will_fail(400, f"This cannot be read: {'and so on ' * 20} {SPEND_LIMIT}")
    assert (await api.failure()).kind == "refused"


# Each API: errors about tools.


def many_tools(count):
    return [ToolSpec(f"chat--t{index}", "Does it.", {}) for index in range(count)]


GEMINI_PATH = "* GenerateContentRequest.tools[{}].function_declarations[{}].parameters: no type\n"


@pytest.mark.parametrize(
    "message",
    [
        "tools.13.function.parameters: the schema is invalid",
        "tools.13.custom.input_schema: JSON schema is invalid",
        "tools.13.custom.input_schema.properties.image: not allowed",
        "tools.13.custom.input_schema.properties.context_length: not allowed",
        "tools.13.custom.input_schema.properties.spend_limit.insufficient_quota: not allowed",
        "tools.13.custom.input_schema.properties.tools.2.type: not allowed",
        "Invalid 'tools[13].function.name': string too long. The maximum length is 10.",
        "Invalid schema for function 'chat--t13': In context=('properties', 'chat--t2'), no items",
        "invalid JSON schema for tool chat--t13, tools[14].function.parameters: no type",
        "[invalid_client_tool_schema] chat--t13: tool parameter root must be an object type",
        "`chat--t13` functionDeclaration `parameters.at` schema has no type",
        GEMINI_PATH.format(0, 13) + GEMINI_PATH.format(0, 15),
        GEMINI_PATH.format(13, 0),
        "The proto is invalid:\n  * tools[0].function_declarations[13].name: too long",
    ],
)
async def test_a_rejected_tool_is_named(api, message):
    api.will_fail(400, message)
    error = await api.failure([OLD_IMAGE], tools=many_tools(20))
    assert (error.rejected_tool, error.max_tools) == ("chat--t13", None)
    [body] = api.bodies
    assert "chat--t13" in str(body["tools"][13])


async def test_the_first_tool_can_be_the_rejected_one(api):
    api.will_fail(400, GEMINI_PATH.format(0, 0))
    assert (await api.failure(tools=many_tools(2))).rejected_tool == "chat--t0"


async def test_options_cannot_add_tools_and_so_shift_the_indexes(api):
    api.settings["options"] = {"tools": [{"type": "web_search"}]}
    with pytest.raises(ConfigError, match="cannot set tools"):
        await api.ask()


@with_openai
@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Not allowed.", "param": "tools[13].parameters"}},
        [{"error": {"message": GEMINI_PATH.format(0, 13)}}],
        {"error": {"message": "Failed", "metadata": {"raw": '{"message":"tools.13.custom: no"}'}}},
    ],
)
async def test_a_rejected_tool_is_found_outside_the_message(api, body):
    api.will_answer(400, json.dumps(body))
    assert (await api.failure(tools=many_tools(20))).rejected_tool == "chat--t13"


@pytest.mark.parametrize(
    ("message", "limit"),
    [
        ("Invalid 'tools': array too long. Expected maximum length 128, but got length 600.", 128),
        ("Error code: 400 - 'tools' : maximum number of items is 128", 128),
        ("Maximum tools limit reached. 600 tools have been provided but the maximum is 350", 350),
        ("Invalid:\n * tools[0].function_declarations: At most 512 function declarations", 512),
        ("Too many tools", 128),
    ],
)
async def test_a_limit_on_the_number_of_tools_is_read(api, message, limit):
    api.will_fail(400, message)
    error = await api.failure(tools=many_tools(600))
    assert (error.rejected_tool, error.max_tools) == (None, limit)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "Function call is missing a thought_signature. It is needed for tools: `chat--t1`"),
        (400, "Tool call validation failed: parameters for tool chat--t1 did not match schema"),
        (400, "tool call validation failed: tool 'chat--t1' was not in request.tools"),
        (400, "messages.3.content.0.tool_use.input: does not fit the schema of tool 'chat--t1'"),
        (400, "Invalid 'input[3].content': cannot read 'too many tools, see tools[1]'"),
        (400, "The maximum context length is 100 tokens, and you sent 90 in the tools"),
        (400, "With tools, max_tokens exceeds the limit of 64"),
        (400, "The maximum function name length is 64"),
        (400, "tools.999.custom: not allowed"),
        (404, "No page at /tools/1/index"),
        (429, "Too many tools are running"),
    ],
)
async def test_other_errors_are_not_blamed_on_the_tools(api, status, message):
    api.will_fail(status, message)
    error = await api.failure(tools=many_tools(200))
    assert (error.rejected_tool, error.max_tools) == (None, None)


@with_openai
@pytest.mark.parametrize(
    "fields",
    [
        {"param": "messages[3].tool_calls[0]", "message": "Not the schema of function 'chat--t1'"},
        {"code": "tool_use_failed", "message": "Failed", "failed_generation": "insufficient_quota"},
        {"code": "tool_use_failed", "message": "Tool call validation failed: `image` is missing"},
    ],
)
async def test_a_bad_call_is_only_a_refusal(api, fields):
    api.will_fail(400, **fields)
    error = await api.failure([OLD_IMAGE], tools=many_tools(2))
    assert (error.kind, error.rejected_tool) == ("refused", None)
