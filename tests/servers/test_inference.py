import anyio
import pytest

from host_core import Message, ModelError, ModelReply, Text, Usage
from host_core.testing import RpcError, manifest
from support import Gate, refusal

ASKED = {"featureSet": "memory", "messages": [{"role": "user", "content": "Sum up"}]}
BOTH = ["inferenceRequest", "inferenceRequest.streaming"]


@pytest.fixture
def chat(chat):
    sets = {"memory": {"uses": ["inferenceRequest"]}, "chat": {"uses": ["pushEvents"]}}
    chat.manifest = manifest(inferenceRequest=True, modelInfo=True, featureSets=sets)
    chat.settings["allow"] = BOTH
    return chat


@pytest.mark.parametrize("stream", [False, True])
async def test_a_server_borrows_the_model_and_nothing_of_the_agents(rig, chat, stream):
    await rig.start(chat, agent={"system_prompt": "secret"})
    await rig.turn(chat, "a", text="secret")
    usage = Usage(input_tokens=9, output_tokens=2)
    rig.model.will(ModelReply((Text("Short"),), usage=usage, truncated=True))
    system = {"role": "system", "content": [{"type": "text", "text": "Be brief"}]}
    more = {"messages": [system, *ASKED["messages"] * 2], "preferences": {"maxTokens": 50}}
    assert await chat.request("inference/request", ASKED | more | {"stream": stream}) == {
        "content": "Short",
        "model": "scripted",
        "finishReason": "max_tokens",
        "usage": {"inputTokens": 9, "outputTokens": 2},
    }
    request = rig.model.requests[-1]
    assert (request.system, request.tools, request.max_output_tokens) == ("Be brief", (), 50)
    assert request.messages == (Message("user", (Text("Sum up"),) * 2),)
    chunks = [(each["index"], each["delta"]) for each in chat.sent("inference/chunk")]
    assert (chunks, chat.posts) == ([(0, "Short")] * stream, [])
    await rig.turn(chat, "a")
    assert "Short" not in rig.model.seen()


@pytest.mark.parametrize(
    ("allow", "changes", "code"),
    [
        ([], {}, -32002),
        (BOTH[:1], {"stream": True}, -32002),
        (BOTH, {"featureSet": "chat"}, -32002),
        (BOTH, {"featureSet": "new"}, -32003),
        (BOTH, {"messages": []}, -32602),
        (BOTH, {"messages": [{"role": "tool", "content": "x"}]}, -32602),
        (BOTH, {"messages": [{"role": "user", "content": "x" * 900_000}]}, -32031),
    ],
)
async def test_what_is_refused_never_reaches_the_model(rig, chat, allow, changes, code):
    chat.settings["allow"] = allow
    await rig.start(chat)
    assert await refusal(chat.request("inference/request", ASKED | changes)) == code
    assert rig.model.requests == []


async def test_a_failure_tells_the_server_nothing_of_the_account(rig, chat):
    await rig.start(chat)
    rig.model.will(ModelError("account 42 is out of credit"))
    with pytest.raises(RpcError, match=r"^The inference failed$"):
        await chat.request("inference/request", ASKED)


async def test_it_counts_towards_the_days_tokens(rig, chat):
    await rig.start(chat, agent={"max_tokens_per_day": 5})
    await chat.request("inference/request", ASKED)
    assert await refusal(chat.request("inference/request", ASKED)) == -32030


async def test_only_a_few_run_at_once_and_turns_go_on_beside_them(rig, chat):
    await rig.start(chat)
    gates = [Gate() for _ in range(4)]
    rig.model.will(*(gate.then("") for gate in gates))
    async with anyio.create_task_group() as tasks:
        for gate in gates:
            tasks.start_soon(chat.request, "inference/request", ASKED)
            await gate.reached.wait()
        assert await refusal(chat.request("inference/request", ASKED)) == -32030
        await rig.turn(chat, "a", "x")
        for gate in gates:
            gate.opened.set()
    assert chat.posts == [("a", "x")]


async def test_model_info(rig, chat):
    await rig.start(chat, model={"context_tokens": 50_000})
    info = await chat.request("model/info", {})
    assert (info["id"], info["vendor"], info["contextWindow"]) == ("scripted", "scripted", 50_000)
