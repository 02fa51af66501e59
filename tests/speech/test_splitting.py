"""Long words are split to the platform's limit, at its pace, and none is dropped or repeated."""

import re

import anyio
import pytest
import regex
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from host_core import Carrier, Limits, Pace, Posted, SendOutcome
from host_core.testing import Rig, RpcError, StandInServer, call, channel, reply
from support import SEND_ROW, A, B, Gate, found, notices, plugin, results, working

ONE, TWO, THREE = (f"{word} " * 7 + "end." for word in ("first", "again", "third"))
LONG = f"{ONE}\n\n{TWO}\n\n{THREE}"


def limited(**limits):
    return plugin(mcpl_limits=lambda: Limits(**{"length": 50} | limits))


def texts(server):
    return [text for _, text in server.posts]


def failing_at(chat, number, answer):
    def publish(params):
        if len(chat.posts) != number:
            return chat.answer("channels/publish", params)
        if isinstance(answer, Exception):
            raise answer
        return answer() if callable(answer) else answer

    chat.on["channels/publish"] = publish


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("x" * 50, ["x" * 50]),
        (f"Hi.\n\nA line.\n{ONE}", ["Hi.", "A line.", ONE]),
        (f"A line.\n  {ONE}", ["A line.", f"  {ONE}"]),
        (f"{ONE} {TWO}", [ONE, TWO]),
        (f"a {'x' * 60}", ["a", "x" * 50, "x" * 10]),
        ("x" * 48 + "👩‍👩‍👧!", ["x" * 48, "👩‍👩‍👧!"]),
        ("x" * 49 + "🇫🇷🇩🇪", ["x" * 49, "🇫🇷🇩🇪"]),
        ("x" * 49 + "e\u0301", ["x" * 49, "e\u0301"]),
        (
            "Run this, and tell me:\n```sh\nmake\n\nmake test\nmake lint\n```",
            ["Run this, and tell me:", "```sh\nmake\n\nmake test\nmake lint\n```"],
        ),
        (
            "```py\nif first_condition:\n    first_thing()\n    second_thing()\n```\nDone.",
            [
                "```py\nif first_condition:\n    first_thing()\n```",
                "```py\n    second_thing()\n```\nDone.",
            ],
        ),
        *(
            (f"{code}\n\n{ONE} {TWO}", [code, ONE, TWO])
            for code in ("1. ```sh\n   make\n   ```", "Try: ```py\nx = 1```", "Write ``` to start.")
        ),
        ("ha " * 34, [" ".join(["ha"] * 17)] * 2),
    ],
)
async def test_where_words_are_cut(rig, chat, text, parts):
    await rig.start(chat, plugins=[limited()])
    await rig.turn(chat, "a", text)
    assert texts(chat) == parts


PIECES = [
    "word",
    "x" * 70,
    " ",
    "\n",
    "\n\n",
    "\r\n",
    "\t",
    "👩‍👩‍👧",
    "é",
    "東京",
    "\n```py\n",
    "\n```\n",
]
SIZES = {
    "characters": len,
    "utf-16": lambda text: len(text.encode("utf-16-le")) // 2,
    "utf-8": lambda text: len(text.encode()),
}


@settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
@given(
    st.lists(
        st.lists(st.sampled_from(PIECES), min_size=8, max_size=30).map("".join),
        min_size=4,
        max_size=4,
    ),
    st.sampled_from(sorted(SIZES)),
    st.integers(32, 120),
)
async def test_every_part_fits_and_every_grapheme_arrives(tmp_path_factory, drawn, unit, length):
    def graphemes(text):
        return regex.findall(r"\X", "".join(re.sub(r"```(py)?", "", text).split()))

    async with Rig(tmp_path_factory.mktemp("split")) as rig:
        chat = StandInServer("chat", [channel("a")])
        await rig.start(chat, plugins=[limited(length=length, unit=unit)])
        for text in drawn:
            chat.received.clear()
            await rig.host.speak(A, f"start {text}")
            parts = texts(chat)
            assert all(part.strip() and SIZES[unit](part) <= length for part in parts)
            assert [g for part in parts for g in graphemes(part)] == graphemes(f"start {text}")


async def test_parts_are_streamed_as_posted_and_remembered_as_one(rig, chat):
    await rig.start(chat, plugins=[limited()])
    await rig.turn(chat, "a", working(LONG), LONG)
    assert texts(chat) == [event.text for event in rig.events(Posted)] == [ONE, TWO, THREE]
    assert chat.completes == [("a", LONG)]
    assert len(await found(rig, chat, "third", channelId="a")) == 1


@pytest.mark.parametrize(
    ("answer", "state"), [({"delivered": False}, "held"), (RpcError(-32603, "?"), "unconfirmed")]
)
@pytest.mark.parametrize("by_tool", [False, True])
async def test_only_what_is_left_becomes_a_draft(rig, chat, answer, state, by_tool):
    await rig.start(chat, plugins=[limited()])
    failing_at(chat, 2, answer)
    await rig.turn(chat, "a", reply(call("channel_publish", content=LONG)) if by_tool else LONG)
    [draft] = await rig.host.drafts()
    assert (texts(chat), draft.text, draft.state) == ([ONE, TWO], f"{TWO}\n\n{THREE}", state)
    resend = call("drafts", action="resend", draftIds=[draft.id], confirmDuplicate=True)
    await rig.turn(chat, "a", reply(resend))
    assert (texts(chat)[2:], await rig.drafts()) == ([TWO, THREE], [])
    assert any("The last parts of your words" in each for each in notices(rig))
    assert not by_tool or results(rig)[0].startswith("Only the first words were posted.")


async def test_a_part_confirmed_late_leaves_the_parts_after_it_as_a_draft(rig, chat):
    chat.settings["request_seconds"] = 0.5
    await rig.start(chat, plugins=[limited()])
    failing_at(chat, 2, (gate := Gate()).then({"delivered": True, "threadId": None}))
    await rig.turn(chat, "a", LONG)
    gate.opened.set()
    await rig.until(lambda: len(rig.events(Posted)) == 3)
    assert (texts(chat), await rig.drafts()) == ([ONE, TWO], [THREE])


async def test_a_stop_between_parts_repeats_none_and_posts_the_rest_at_the_next_start(rig, chat):
    plugins = [limited(pace=Pace(1, 1000))]
    await rig.start(chat, plugins=plugins, speech={"routing": "hybrid"})
    rig.model.will(f"{LONG}\n>>>#b After.")
    await chat.hear("a", "hello")
    await rig.until(lambda: rig.events(Posted))
    await rig.stop()
    await rig.start(chat, plugins=[limited()], speech={"routing": "hybrid"})
    await rig.settle()
    assert [text for where, text in chat.posts if where == "a"] == [ONE, TWO, THREE]
    assert (texts(chat).count("After."), await rig.drafts()) == (1, [])


async def test_carried_words_are_split_too(rig, chat):
    carry = plugin("carry", mcpl_carry=lambda text: Carrier("send", {"text": text}))
    await rig.start(chat, plugins=[limited(), carry])
    await rig.turn(chat, "a", LONG)
    assert [each["text"] for each in chat.calls("send")] == [ONE, TWO, THREE]


async def test_a_long_send_is_one_call_for_each_part(rig, chat):
    await rig.start(chat, plugins=[limited()], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text=LONG, to="a")), "Sent it.")
    assert chat.calls("send") == [{"text": part, "to": "a"} for part in (ONE, TWO, THREE)]
    assert (chat.posts, "went as 3" in results(rig)[0]) == ([], True)


async def test_a_long_send_stops_at_a_failure_and_is_not_made_again(rig, chat):
    def read_send(call):
        return SendOutcome("no" if call.arguments["text"] == TWO else "yes", A)

    await rig.start(
        chat, plugins=[limited(), plugin("r", mcpl_read_send=read_send)], send_tools=[SEND_ROW]
    )
    await rig.turn(chat, "a", *(reply(call("chat--send", text=LONG)) for _ in range(2)))
    assert [each["text"] for each in chat.calls("send")] == [ONE, TWO]
    assert await rig.drafts() == [f"{TWO}\n\n{THREE}"]
    assert "part 2 was not confirmed" in results(rig)[0]
    assert all("draft d-0000001" in result for result in results(rig))


async def test_a_stop_between_the_parts_of_a_send_holds_the_rest(rig, chat):
    await rig.start(chat, plugins=[limited(pace=Pace(1, 1000))], send_tools=[SEND_ROW])
    rig.model.will(reply(call("chat--send", text=LONG, to="a")))
    await chat.hear("a", "hello")
    await chat.until(lambda: chat.calls("send"))
    await chat.hear("b", "The first answer is on disk once this is.", tags=["chat:ambient"])
    await chat.catch_up()
    await rig.stop()
    await rig.start(chat)
    assert (len(chat.calls("send")), await rig.drafts()) == (1, [f"{TWO}\n\n{THREE}"])


async def test_posts_sends_and_other_calls_share_a_pace(rig, chat):
    times = []

    def stamped(method):
        return lambda params: (times.append(anyio.current_time()), chat.answer(method, params))[1]

    chat.on |= {method: stamped(method) for method in ("tools/call", "channels/publish")}
    await rig.start(chat, plugins=[limited(pace=Pace(2, 0.1))], send_tools=[SEND_ROW])
    reads = (call("chat--read", page=page) for page in range(3))
    await rig.turn(chat, "a", reply(LONG, *reads), reply(call("chat--send", text="x", to="b")))
    assert len(times) == 7
    assert all(later - earlier >= 0.1 for earlier, later in zip(times, times[2:], strict=False))


async def test_one_channels_pace_does_not_hold_up_another(rig, chat):
    await rig.start(chat, plugins=[limited(pace=Pace(1, 1000, per_channel=True))])
    with anyio.fail_after(10):
        await rig.host.speak(A, "one")
        await rig.host.speak(B, "two")
    with anyio.move_on_after(0.1):
        await rig.host.speak(A, "three")
    assert texts(chat) == ["one", "two"]
