"""Noticing, from the reported usage, that a server has cut the prompt."""

import pytest

from host_core import Text, ToolCall, ToolResult, ToolSpec
from mcpl_host_openai import mcpl_models
from mock_api import mock_api, request_of

OLLAMA = {"system_fingerprint": "fp_ollama"}
ANSWER = {"choices": [{"delta": {"content": "ok"}, "finish_reason": "stop"}]}


@pytest.fixture
def api():
    with mock_api(*mcpl_models(), [ANSWER], "/v1") as api:
        yield api


def words(count):
    return "some " * count


def usage(count, cached=0, **fields):
    counts = {"prompt_tokens": count, "prompt_tokens_details": {"cached_tokens": cached}}
    return {"choices": [], "usage": counts, **fields}


async def warnings(api, *rounds):
    """Plays rounds, each a request or a number of words, with the usage that is reported for it."""
    found = []
    async with api.open_model() as model:
        for sent, reported in rounds:
            api.will_stream(ANSWER, reported)
            request = request_of([Text(words(sent))]) if isinstance(sent, int) else sent
            reply = await model.respond(request)
            assert reply.content == (Text("ok"),)
            found.append(reply.warning)
    return found


async def test_the_warning_gives_the_remedy_and_ends_with_the_cut(api):
    api.settings["context_tokens"] = 32000
    cut, whole = await warnings(api, (9000, usage(4096, **OLLAMA)), (9000, usage(9010, **OLLAMA)))
    for expected in "4,096", "OLLAMA_CONTEXT_LENGTH=32000", "num_ctx", "model.context_tokens":
        assert expected in cut
    assert whole == ""


@pytest.mark.parametrize(
    "reported",
    [
        pytest.param(usage(1200, **OLLAMA), id="a long message dropped"),
        pytest.param(usage(4096, cached=4000, **OLLAMA), id="partly cached"),
        pytest.param(usage(4096), id="behind a gateway"),
        pytest.param(usage(2050), id="behind a gateway, cut to half"),
        pytest.param(usage(3700), id="behind a gateway, old messages dropped"),
    ],
)
async def test_a_cut_is_noticed(api, reported):
    assert all(await warnings(api, (6000, reported), (6100, reported)))


@pytest.mark.parametrize("fields", [OLLAMA, {}], ids=["Ollama", "behind a gateway"])
async def test_a_small_cut_is_noticed_once_the_count_stays_at_the_limit(api, fields):
    full = usage(4096, **fields)
    rounds = [(4200, full), (4300, full), (4300, full), (4250, full), (4400, usage(4410, **fields))]
    assert list(map(bool, await warnings(api, *rounds))) == [False, True, True, True, False]


@pytest.mark.parametrize(
    "rounds",
    [
        pytest.param([(9000, {"choices": []})], id="no usage"),
        pytest.param([(9000, usage(10, **OLLAMA)), (9000, usage(1000))], id="a constant"),
        pytest.param([(9000, usage(4096, cached=5000))], id="cached tokens counted apart"),
        pytest.param([(7000, usage(4096, cached=3000))], id="fewer cached tokens counted apart"),
        pytest.param(
            [(9000, usage(9000)), (9050, usage(50)), (9100, usage(4096))],
            id="only new tokens, after a larger count",
        ),
        pytest.param(
            [(3000, usage(3000)), (6500, usage(3500))], id="only new tokens, near a limit"
        ),
        pytest.param([(4096, usage(4096, **OLLAMA))] * 2, id="a prompt that just fits"),
        pytest.param([(4090, usage(4090)), (4100, usage(4100))], id="growing past a usual limit"),
        pytest.param([(2048, usage(2048, 9000)), (2100, usage(2048, 9000))], id="a cached prefix"),
        pytest.param(
            [(request_of([Text("-" * 50000 + " " * 50000)]), usage(1500, **OLLAMA))],
            id="text that takes few tokens",
        ),
    ],
)
async def test_other_low_counts_raise_no_alarm(api, rounds):
    assert not any(await warnings(api, *rounds))


async def test_tools_count_except_where_a_template_may_leave_them_out(api):
    tools = [ToolSpec("look", words(3000), {"properties": {"at": {"description": words(3000)}}})]
    question = request_of(tools=tools)
    loop = [Text("Hi")], [ToolCall("a", "look")], [ToolResult("a", (Text("done"),))]
    result = request_of(*loop, tools=tools)
    low, full = usage(600, **OLLAMA), usage(4096, **OLLAMA)
    found = await warnings(api, (result, low), (question, full), (result, full))
    assert list(map(bool, found)) == [False, True, True]
