"""What each run-time hook can change, and what happens when it fails."""

import asyncio

import anyio
import pytest
from attrs import evolve

from host_core import (
    Channel,
    Destination,
    Family,
    LocalChannel,
    MessageReceived,
    PluginFailed,
    SendOutcome,
    ToolCall,
)
from host_core.testing import RpcError, StandInServer, call, channel, reply
from support import SEND_ROW, after, plugin, raising, results, routing, start_and_peek, working


@pytest.fixture(params=["raises", "answers nonsense"])
def broken(request, rig):
    """Makes a plugin with one failing hook, and checks that the failure is reported as its."""
    hooks = []

    def broken(hook):
        hooks.append(hook)
        return plugin(
            "faulty", **{hook: (lambda: 1 / 0) if request.param == "raises" else lambda: 7}
        )

    yield broken
    assert {(e.plugin, e.hook) for e in rig.events(PluginFailed)} == {("faulty", *hooks)}


async def test_failed_routing_leaves_a_draft(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_route")])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, await rig.drafts()) == ([], ["x"])


async def test_a_call_whose_limits_failed_is_not_made(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_limits")])
    await rig.turn(chat, "a", reply(call("chat--read")))
    assert (chat.calls("read"), "faulty" in results(rig)[0]) == ([], True)


async def test_failed_following_leaves_a_draft(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_follow")])
    await rig.turn(chat, "a", after(lambda: chat.unregister("a"), "x"))
    assert (chat.posts, await rig.drafts()) == ([], ["x"])


async def test_after_a_failed_giving_up_the_host_tries_again(rig, chat, broken):
    chat.on["initialize"] = raising(RpcError(-1, "no"))
    await rig.start(chat, plugins=[broken("mcpl_give_up")])
    await chat.until(lambda: len(chat.sent("initialize")) > 1)


@pytest.mark.parametrize("hook", ["mcpl_carry", "mcpl_limits"])
async def test_failed_carrying_or_limits_leave_a_draft(rig, chat, broken, hook):
    await rig.start(chat, plugins=[broken(hook)])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, await rig.drafts()) == ([], ["x"])


async def test_failed_streaming_starts_no_stream(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_may_stream")])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, chat.chunks, chat.completes) == ([("a", "x")], [], [])


async def test_failed_silencing_holds_prose_on_that_server(rig, chat, other, broken):
    plugins = [broken("mcpl_read_send")]
    await rig.start(chat, other, plugins=plugins, send_tools=[SEND_ROW], **routing("hybrid"))
    await rig.turn(chat, "a", reply("x\n>>>#lobby y", call("chat--send", text="sent", to="b")))
    assert (chat.posts, other.posts) == ([], [("a", "y")])


async def test_a_failed_aim_does_not_stop_the_send(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_aim")], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="x")))
    assert chat.calls("send") == [{"text": "x"}]


async def test_a_failed_guard_refuses_the_call(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_guard")])
    await rig.turn(chat, "a", reply(call("chat--read")))
    assert chat.calls("read") == []
    assert "plugin 'faulty' failed" in results(rig)[0]


async def test_failed_waking_falls_back_on_the_default_rules(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_wake")])
    await rig.turn(chat, "a", tags=["chat:ambient"])
    await rig.turn(chat, "a")
    assert [event.action for event in rig.events(MessageReceived)] == ["never", "now"]


async def test_a_message_that_cannot_be_read_is_kept_with_no_place(rig, chat, broken):
    await rig.start(chat, plugins=[broken("mcpl_read_message")])
    await rig.turn(chat, "a", "x", text="precious")
    assert "precious" in rig.model.seen()
    assert (chat.posts, await rig.drafts()) == ([], ["x"])


@pytest.mark.parametrize("hook", ["mcpl_read_manifest", "mcpl_read_channel"])
async def test_what_a_plugin_fails_to_read_stands_as_written(rig, chat, broken, hook):
    await rig.start(chat, plugins=[broken(hook)])
    await rig.turn(chat, "a", "x")
    assert chat.posts == [("a", "x")]


async def test_failed_rendering_gives_the_default_form(rig, chat, broken):
    context = await start_and_peek(rig, chat, plugins=[broken("mcpl_render")])
    await rig.turn(chat, "a", text="heard")
    assert (await context.history.feed()).entries[0].text == "heard"
    await rig.until(lambda: rig.events(PluginFailed))


async def test_a_watcher_that_raises_is_detached(rig, chat):
    await rig.start(chat, plugins=[plugin(mcpl_watch_stream=lambda: 1 / 0)])
    await rig.turn(chat, "a", working("x"), "y")
    assert (len(rig.events(PluginFailed)), len(chat.chunks)) == (1, 2)


async def test_a_plugin_changes_how_a_block_reads(rig, chat):
    render = plugin(mcpl_render=lambda block: "[a call]" if isinstance(block, ToolCall) else None)
    context = await start_and_peek(rig, chat, plugins=[render])
    await rig.turn(chat, "a", reply("said", call("chat--read")))
    assert "said [a call]" in [entry.text for entry in (await context.history.feed()).entries]


async def test_a_family_reads_the_dialect_of_its_own_servers_only(rig, other):
    server = StandInServer("s", [channel("c")], name="odd-mcpl")
    server.manifest["channels"] = {"register": True, "incoming": True}
    odd = plugin(
        mcpl_families=lambda: [Family("odd", ("odd-mcpl",))],
        mcpl_read_manifest=lambda manifest: evolve(
            manifest, capabilities=manifest.capabilities | {"channels.publish"}
        ),
        mcpl_read_channel=lambda channel: evolve(channel, label="renamed"),
        mcpl_read_message=lambda message: evolve(message, tags=["chat:dm"]),
        mcpl_find_channel=lambda server, message: Channel(
            server_id=server.id, id=message.place.channel_id
        ),
    )
    await rig.start(server, other, plugins=[odd])
    await rig.turn(server, "stranger", "x", tags=["chat:ambient"])
    assert server.posts == [("stranger", "x")]
    assert [each.label for each in rig.host.channels.all()] == ["renamed", "", "#lobby"]
    assert not (await other.hear("stranger", "hi"))["accepted"]


async def test_a_plugin_cannot_place_a_send_on_another_server(rig, chat, other):
    lying = plugin(mcpl_read_send=lambda: SendOutcome("yes", Destination("other", "a")))
    await rig.start(chat, other, plugins=[lying], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("x", call("chat--send", text="sent")))
    assert (chat.posts, len(rig.events(PluginFailed))) == ([], 1)


async def test_a_guard_gives_its_reason_to_the_model(rig, chat):
    guard = plugin(mcpl_guard=lambda call: "not that" if call.arguments else None)
    await rig.start(chat, plugins=[guard])
    await rig.turn(chat, "a", reply(call("chat--read", path="x"), call("chat--read")))
    assert results(rig) == [
        "The call was not made: plugin 'mine' refused it: not that.",
        "contents",
    ]


@pytest.mark.parametrize("error", [OSError("no disk"), asyncio.CancelledError()])
async def test_services_run_beside_the_host_and_one_that_fails_stops_nothing(rig, chat, error):
    story = []

    async def steady():
        try:
            await anyio.sleep_forever()
        finally:
            story.append("stopped")

    async def failing():
        raise error

    await rig.start(chat, plugins=[plugin(mcpl_services=lambda: [steady, failing])])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, story) == ([("a", "x")], [])
    assert [event.hook for event in rig.events(PluginFailed)] == ["mcpl_services"]
    await rig.stop()
    assert story == ["stopped"]


async def test_a_plugin_brings_a_channel_of_its_own(rig):
    shown = []

    async def listen():
        yield "hello"

    async def post(text):
        shown.append(text)

    rig.model.will("hi")
    pager = plugin(mcpl_channels=lambda: [LocalChannel(name="pager", listen=listen, post=post)])
    await rig.start(plugins=[pager])
    await rig.until(lambda: shown)
    assert shown == ["hi"]
    assert 'server="pager"' in rig.model.seen()


async def test_a_message_that_a_plugin_spoils_is_kept(rig, chat):
    spoil = plugin(mcpl_read_message=lambda message: evolve(message, author="Bo"))
    await rig.start(chat, plugins=[spoil])
    await rig.turn(chat, "a", text="precious")
    assert ("precious" in rig.model.seen(), len(rig.events(PluginFailed))) == (True, 1)
