import asyncio
import re

import anyio
import pytest

from host_core import Tool, ToolCall, ToolError
from host_core.testing import RpcError, StandInServer, call, channel, reply
from support import SEND_ROW, Gate, found, notices, plugin, raising, results, start_and_peek


def offered(rig):
    names = (tool.name for tool in rig.model.requests[-1].tools)
    return [name for name in names if "--" in name and not name.startswith("history--")]


def tool(run, **more):
    return plugin(mcpl_tools=lambda: [Tool(name="mine", description="", run=run, **more)])


async def test_calls_run_together_after_the_prose_and_results_keep_their_order(rig, chat):
    second_came = anyio.Event()

    async def first(arguments):
        await second_came.wait()
        return f"first, after {chat.posts}"

    chat.tools |= {"first": first, "second": lambda _: second_came.set() or "second"}
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("chat--first"), call("chat--second"), "x"))
    methods = [method for method, _ in chat.received]
    assert results(rig) == ["first, after [('a', 'x')]", "second"]
    assert methods.index("channels/publish") < methods.index("tools/call")


@pytest.mark.parametrize(
    ("made", "problem"),
    [
        (call("chat--raed"), "did you mean 'chat--read'"),
        (ToolCall("1", "chat--read", unparsed='{"a'), "not a JSON object"),
        (call("chat--fails"), "no such file"),
        (call("chat--garbles"), "malformed"),
        (call("chat--hangs"), "Outcome unknown: no answer within 0.2 s"),
        (call("chat--dies"), "Outcome unknown"),
    ],
)
async def test_a_failed_call_is_a_result_that_the_model_reads(rig, chat, other, made, problem):
    chat.tools |= {
        "fails": raising(RpcError(-32603, "no such file")),
        "garbles": {"content": 7},
        "hangs": Gate(),
        "dies": lambda _: chat.disconnect(),
    }
    chat.settings["tool_seconds"] = 0.2 if made.name == "chat--hangs" else 20
    await rig.start(chat, other)
    await rig.turn(other, "a", reply(made), "sorry")
    [result] = rig.model.results()
    assert (result.is_error, result.call_id, other.posts) == (True, made.id, [("a", "sorry")])
    assert problem in result.text
    assert len(chat.sent("notifications/cancelled")) == (made.name == "chat--hangs")


@pytest.mark.parametrize(
    ("run", "problem"),
    [
        (raising(ToolError("try another")), "^try another$"),
        (raising(KeyError("x")), "plugin 'mine' failed in the tool mine: KeyError"),
        (raising(asyncio.CancelledError()), "plugin 'mine' failed.*had been cancelled"),
        (Gate, "stopped after 0.05 s"),
    ],
)
async def test_so_is_the_failure_of_a_host_tool(rig, chat, run, problem):
    await rig.start(chat, plugins=[tool(Gate() if run is Gate else run, timeout_seconds=0.05)])
    await rig.turn(chat, "a", reply(call("mine")))
    assert re.search(problem, results(rig)[0])


@pytest.mark.parametrize(
    ("lists", "allowed"),
    [
        ({"deny_tools": ["s*"]}, ["read"]),
        ({"deny_tools": ["chat--s*"]}, ["read"]),
        ({"allow_tools": ["send", "ch*"]}, ["send"]),
        ({"allow_tools": ["*"], "deny_tools": ["read"]}, ["send"]),
        ({"allow_tools": []}, []),
        ({"deny": ["tools"]}, []),
    ],
)
async def test_the_lists_decide_what_is_offered_and_what_is_dispatched(rig, chat, lists, allowed):
    chat.settings |= lists
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("chat--read"), call("chat--send")))
    assert offered(rig) == [f"chat--{name}" for name in allowed]
    assert [each["name"] for each in chat.sent("tools/call")] == allowed


async def test_tools_are_listed_in_pages_and_again_when_they_change(rig, chat):
    pages = {
        None: {"tools": [{"name": "one"}, {"description": "nameless"}], "nextCursor": "2"},
        "2": {"tools": [{"name": "two"}]},
    }
    chat.on["tools/list"] = lambda params: pages[params.get("cursor")]
    await rig.start(chat)
    await rig.turn(chat, "a")
    assert offered(rig) == ["chat--one", "chat--two"]
    pages[None] = {"tools": [{"name": "three"}]}
    chat.notify("notifications/tools/list_changed")
    await chat.until(lambda: len(chat.sent("tools/list")) == 3)
    await rig.turn(chat, "a")
    assert offered(rig) == ["chat--three"]


async def test_any_name_maps_to_one_that_providers_accept_and_back(rig):
    names = ["a.b", "a_b", "a/b", "b--c", "é", "x" * 99, "x" * 100]
    one = StandInServer("a", [channel("c")], tools={name: name for name in names})
    two = StandInServer("a--b", tools={"c": "the other server's"})
    await rig.start(one, two)
    await rig.turn(one, "c")
    assert all(re.fullmatch(r"[\w-]{1,64}", name, re.ASCII) for name in offered(rig))
    await rig.turn(one, "c", reply(*map(call, offered(rig))))
    assert results(rig) == [*names, "the other server's"]


async def test_a_call_made_by_a_tool_counts_as_one_of_its_round(rig, chat):
    async def run(arguments, round):
        names = "chat--send", "chat--send", "chat--read"
        return "|".join([(await round.call(n, {"text": "x", "to": "a"})).text for n in names])

    chat.settings["deny_tools"] = ["read"]
    await rig.start(chat, plugins=[tool(run, delays_prose=lambda *_: True)], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", call("mine")))
    assert re.fullmatch(r".*channelId.*\|.*already posted.*\|.*denied.*", results(rig)[0])
    assert (len(chat.sent("tools/call")), await rig.drafts()) == (1, ["beside"])


async def test_a_pattern_that_matches_no_tool_is_a_warning(rig, chat, caplog):
    chat.settings["deny_tools"] = ["raed"]
    await rig.start(chat)
    assert "'raed' in `deny_tools` matches none of its tools; did you mean 'read'?" in caplog.text


async def test_the_table_knows_a_send_by_the_name_that_the_model_is_offered(rig):
    server = StandInServer("my.chat", [channel("c")], tools={"send": "sent"})
    context = await start_and_peek(rig, server, send_tools=[SEND_ROW])
    await rig.turn(server, "c")
    (name,) = offered(rig)
    assert (name.endswith("--send"), context.send_tools.words(name, {"text": "x"})) == (False, "x")


@pytest.mark.parametrize(("says", "order"), [(True, ["inner", "direct"]), (False, ["direct"])])
async def test_a_tool_can_say_from_its_arguments_that_it_keeps_its_place(rig, chat, says, order):
    async def run(arguments, round):
        await round.call("chat--read", {})
        if not says:
            return await chat.until(lambda: chat.calls("send")) or ""
        return (await round.call("chat--send", {"text": "inner"})).text

    await rig.start(chat, plugins=[tool(run, sends=lambda a: a["says"])], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("mine", says=says), call("chat--send", text="direct")))
    assert [each["text"] for each in chat.calls("send")] == order


@pytest.mark.parametrize("name", ["chat--send", "channel_publish"])
async def test_a_send_that_is_cancelled_while_it_is_recorded_never_leaves(rig, chat, name):
    async def run(arguments, round):
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(round.call, name, {"text": "x"})
            await anyio.lowlevel.checkpoint()
            await anyio.lowlevel.checkpoint()
            tasks.cancel_scope.cancel()
        return "stopped"

    await rig.start(chat, plugins=[tool(run)], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("mine")))
    assert (results(rig), chat.calls("send"), chat.posts) == (["stopped"], [], [])


async def sending(arguments, round):
    return (await round.call("chat--send", {"text": "inner", "to": "a"})).text


@pytest.mark.parametrize(
    ("then", "is_reminded"),
    [(call("chat--read"), True), (call("chat--send", text="x", to="a"), False)],
)
async def test_a_tools_send_stands_where_the_tool_was_written(rig, chat, then, is_reminded):
    mine = tool(sending, delays_prose=lambda *_: True, sends=True)
    await rig.start(chat, plugins=[mine], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("mine"), then), "The answer")
    assert any("resend that draft" in each for each in notices(rig)) == is_reminded


async def test_a_tool_that_is_cut_short_tells_of_the_calls_it_made_and_of_no_other(rig, chat):
    async def run(arguments, round):
        async with anyio.create_task_group() as tasks:
            for text in "first", "stuck", "unstarted":
                tasks.start_soon(round.call, "chat--send", {"text": text})

    gate = Gate()
    chat.tools["send"] = lambda arguments: gate() if arguments["text"] == "stuck" else "sent"
    await rig.start(chat, plugins=[tool(run)], send_tools=[SEND_ROW])
    rig.model.will(reply(call("mine")))
    await chat.hear("a", "hi")
    await gate.reached.wait()
    await rig.stop()
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.settle()
    assert re.search(
        r'(?s)least 2 calls.*"first"}: succeeded.*"stuck"}: failed or was cut', results(rig)[0]
    )
    assert await found(rig, chat, "unstarted", serverId="chat") == []
