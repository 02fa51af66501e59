"""Plugins learn who a turn is for, declare hooks of their own, and are told of their mistakes."""

from types import SimpleNamespace

import anyio
import pytest

from host_core import (
    ConfigError,
    LocalChannel,
    MessageReceived,
    Person,
    PluginFailed,
    Tool,
    TurnEnded,
    TurnInfo,
    hookimpl,
)
from host_core.testing import Rig, call, reply
from support import (
    Gate,
    after,
    bring_back,
    place,
    plugin,
    results,
    start_and_peek,
    take_down,
    working,
)

ANN, BO = Person("chat", "ann"), Person("chat", "bo")
AS_BO = {"author": {"id": "bo", "name": "Ann"}}


def with_tool(run, **more):
    return plugin(mcpl_tools=lambda: [Tool(name="mine", description="", run=run, **more)])


def guard(seen):
    return plugin("guard", mcpl_guard=lambda context: seen.append(context.turn))


async def test_hooks_and_tools_learn_who_woke_or_joined_the_turn(rig, chat):
    seen, outside = [], []

    async def run(arguments, round):
        seen.append(round.turn)
        return ""

    hears = plugin("hears", mcpl_wake=lambda context: outside.append(context.turn))
    await rig.start(chat, plugins=[guard(seen), with_tool(run), hears])
    joins = after(lambda: chat.hear("a", "me too", threadId="t", **AS_BO), reply(call("mine")))
    await rig.turn(chat, "a", joins, reply(call("mine", again=True)), threadId="t")
    alone, both = (TurnInfo(id=1, place=place("a", "t"), people=p) for p in [(ANN,), (ANN, BO)])
    assert (seen, outside) == ([alone, alone, both, both], [None, None])
    assert [person.name for person in seen[-1].people] == ["Ann", "Ann"]


async def test_words_with_no_verified_author_are_marked(rig, chat):
    await rig.start(chat, plugins=[guard(seen := [])])
    rig.model.will(working())
    await chat.push("an event")
    await rig.settle()
    await rig.turn(chat, "a", working(), tags=["chat:mention", "bundled"])
    assert [(each.people, each.has_unverified_author) for each in seen] == [
        ((), True),
        ((ANN,), True),
    ]


async def test_a_timer_has_the_people_who_set_it_unless_someone_else_comes_first(rig, chat):
    await rig.start(chat, plugins=[guard(seen := [])])
    nap = reply(call("skip_reply", wake_in_seconds=600))
    await rig.turn(chat, "a", nap)
    rig.advance_clock(601)
    rig.model.will(nap)
    await chat.hear("b", "time passes", **AS_BO)
    await rig.settle()
    await rig.turn(chat, "a", working(), **AS_BO)
    assert [(each.people, each.has_unverified_author) for each in seen] == [
        ((ANN,), False),
        ((ANN,), False),
        ((BO,), False),
    ]


async def test_a_resumed_turn_and_words_from_the_outbox_keep_their_people(rig, chat):
    async def while_it_is_away():
        await take_down(rig, chat)
        return reply("Late.", call("think", content=""))

    seen = []
    rewriter = plugin(mcpl_rewrite=lambda context: seen.append(context.turn.people))
    await rig.start(chat)
    rig.model.will(while_it_is_away, (gate := Gate()).then("Never."))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    await rig.stop()
    rig.model.will(working())
    await rig.start(chat, plugins=[rewriter, guard(turns := [])])
    await rig.settle()
    await bring_back(rig, chat)
    assert (seen, turns[0].people, chat.posts) == ([(ANN,)], (ANN,), [("a", "Late.")])


def panels(width):
    """Returns a panel."""


def declaring(*specs, name="console"):
    return plugin(name, mcpl_hookspecs=lambda: specs)


async def test_a_plugin_declares_a_hook_that_others_implement(rig):
    plugins = [
        plugin("first", panels=lambda context, width: (context.data_dir.name, width)),
        plugin("broken", panels=lambda: 1 / 0),
        plugin("silent", panels=lambda: None),
        declaring(panels),
        plugin("last", panels=lambda: False),
    ]
    context = await start_and_peek(rig, plugins=plugins)
    answers = context.call_hook("panels", width=80)
    assert list(answers.items()) == [("first", ("first", 80)), ("last", False)]
    await rig.until(lambda: rig.events(PluginFailed))
    assert [(each.plugin, each.hook) for each in rig.events(PluginFailed)] == [("broken", "panels")]
    with pytest.raises(TypeError, match="call panels with width, each by name"):
        context.call_hook("panels", height=1)
    with pytest.raises(TypeError, match="no plugin declares the hook 'mcpl_guard'"):
        context.call_hook("mcpl_guard")


async def test_an_optional_hook_needs_no_plugin_to_declare_it(rig):
    optional = SimpleNamespace(name="mine", panels=hookimpl(optionalhook=True)(lambda width: width))
    context = await start_and_peek(rig, plugins=[optional, declaring(panels)])
    assert context.call_hook("panels", width=1) == {"mine": 1}
    await rig.stop()
    await rig.start(plugins=[optional])


def mcpl_mine():
    """Has a name that the host keeps for itself."""


@pytest.mark.parametrize(
    ("plugins", "problem"),
    [
        ([plugin(panels=lambda: 1)], "no hook panels.*declares it, enable that one"),
        ([plugin(panel=lambda: 1), declaring(panels)], "did you mean 'panels'"),
        (
            [plugin(panels=lambda widht: 1), declaring(panels)],
            "panels has no argument 'widht'. It is given width, context; did you mean 'width'",
        ),
        (
            [plugin(mcpl_guard=lambda call, turn: None)],
            "'mine': mcpl_guard has no argument 'turn'. It is given server, call, context",
        ),
        ([plugin(mcpl_hookspecs=lambda host: [])], "It is given no arguments"),
        ([declaring(panels), declaring(panels, name="two")], "both bring the hook panels"),
        ([declaring(mcpl_mine)], "kept for the host's own hooks"),
        ([declaring("panels")], "Return a list of functions"),
        ([plugin(mcpl_tools=lambda: Tool(name="x", description="", run=id))], "a list of Tool"),
    ],
)
async def test_a_wrong_hook_is_refused_with_what_would_be_right(rig, plugins, problem):
    with pytest.raises(ConfigError, match=problem):
        await rig.start(plugins=plugins)


@pytest.mark.parametrize(
    ("hook", "right"),
    [
        ("mcpl_wake", '"now", "debounce", "never" or "drop"'),
        ("mcpl_guard", "the reason as a string"),
        ("mcpl_read_channel", "a Channel with the same server_id and id"),
        ("mcpl_route", "a Routing of Say, Hold and Private steps"),
        ("mcpl_limits", "a Limits"),
    ],
)
async def test_a_wrong_answer_says_what_would_be_right(rig, chat, hook, right):
    await rig.start(chat, plugins=[plugin(**{hook: lambda: True})])
    await rig.turn(chat, "a", working("Hi."))
    assert f"True is not an answer that this hook may give. Return {right}" in (
        rig.events(PluginFailed)[0].error
    )


async def test_a_missing_argument_is_the_models_mistake_and_another_key_the_plugins(rig, chat):
    async def run(arguments, round):
        return {"Oslo": "Rain."}[arguments["city"]]

    schema = {"type": "object", "properties": {"city": {"type": "string"}}}
    await rig.start(chat, plugins=[with_tool(run, input_schema=schema)])
    await rig.turn(chat, "a", reply(call("mine")))
    assert (results(rig), rig.events(PluginFailed)) == (["city is missing"], [])
    await rig.turn(chat, "a", reply(call("mine", city="Rome")))
    assert "KeyError: 'Rome'" in rig.events(PluginFailed)[0].error


async def test_a_round_kept_after_its_turn_still_works_and_warns(rig, chat, caplog, recwarn):
    kept = []

    async def run(arguments, round):
        kept.append(round)
        await round.publish(place("b"), "In time.")
        return ""

    await rig.start(chat, plugins=[with_tool(run)])
    await rig.turn(chat, "a", reply(call("mine")))
    assert not any(each.category is DeprecationWarning for each in recwarn)
    with pytest.warns(DeprecationWarning, match="use context.control.speak") as warned:
        assert (await kept[0].publish(place("b"), "Later.")).outcome == "delivered"
    assert (warned[0].filename, "deprecated" in caplog.text) == (__file__, True)


async def test_two_agents_on_a_channel_of_bots_stop_talking(rig, tmp_path):
    def wire(incoming, outgoing):
        channel = LocalChannel(
            name="peer", listen=lambda: incoming, post=outgoing.send, is_bot=True
        )
        return plugin(mcpl_channels=lambda: [channel])

    to_one, at_one = anyio.create_memory_object_stream(9)
    to_two, at_two = anyio.create_memory_object_stream(9)
    with to_one, at_one, to_two, at_two:
        async with Rig(tmp_path / "two") as two:
            for each, plugin_ in (rig, wire(at_one, to_two)), (two, wire(at_two, to_one)):
                each.model.will(*(f"Reply {n}." for n in range(20)))
                await each.start(plugins=[plugin_], agent={"max_bot_turns": 3})
            await to_one.send("Hello.")
            await rig.until(lambda: any(e.action == "never" for e in rig.events(MessageReceived)))
            await two.settle()
            await rig.settle()
            assert (len(rig.events(TurnEnded)), len(two.events(TurnEnded))) == (3, 3)
            await rig.stop()


async def test_a_person_anywhere_lets_a_channel_of_bots_wake_the_agent_again(rig, chat):
    async def say(text):
        before = len(rig.events(MessageReceived))
        await to_agent.send(text)
        await rig.until(lambda: len(rig.events(MessageReceived)) > before)
        await rig.settle()
        return rig.events(MessageReceived)[-1].action

    to_agent, at_agent = anyio.create_memory_object_stream(9)
    peer = LocalChannel(name="peer", listen=lambda: at_agent, post=to_agent.send, is_bot=True)
    with to_agent, at_agent:
        plugins = [plugin(mcpl_channels=lambda: [peer])]
        await rig.start(chat, plugins=plugins, agent={"max_bot_turns": 1})
        assert [await say("one"), await say("two")] == ["now", "never"]
        await rig.turn(chat, "a")
        assert await say("three") == "now"
        await rig.stop()
