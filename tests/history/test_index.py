"""The index follows the rows and the renderers, and opens what older versions stored."""

import sqlite3
import threading
from contextlib import closing

import anyio
import pytest

from host_core import HistoryQuery, HistoryScope, Text
from host_core.testing import call, reply
from support import (
    KEPT_STORES,
    SEND_ROW,
    ask,
    found,
    overhear,
    plugin,
    reconnect,
    restore,
    start_and_peek,
)


async def caught_up(history):
    with anyio.fail_after(20):
        while (await history.search(HistoryQuery("x"), HistoryScope(), limit=0)).behind:
            pass


@pytest.mark.parametrize("oldest_first", [False, True])
async def test_a_message_is_found_once_it_is_acknowledged_whatever_the_trigrams_reach(
    rig, chat, oldest_first
):
    history, expected = (await start_and_peek(rig, chat)).history, []
    for filler in [], ["talk"] * 450, ["talk"] * 150, ["talk " * 2000], []:
        expected.append(f"tea {len(expected)}")
        await overhear(chat, "a", expected[-1], *filler)
        for query in HistoryQuery("tea"), HistoryQuery("ea"), HistoryQuery(r"tea \d", regex=True):
            page = await history.search(query, HistoryScope(), limit=9, oldest_first=oldest_first)
            assert [entry.text for entry in page.entries] == expected[:: 1 if oldest_first else -1]


@pytest.mark.usefixtures("short_runs")
async def test_a_row_added_later_makes_earlier_sends_searchable_until_it_goes(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("chat--send", text="bring a torch")))
    for rows, expected in ([], []), ([SEND_ROW], ["[chat--send] bring a torch"]), ([], []):
        await rig.stop()
        await caught_up((await start_and_peek(rig, chat, send_tools=rows)).history)
        assert await found(rig, chat, "torch", serverId="chat") == expected


async def test_a_row_that_a_server_comes_to_declare_counts_while_the_host_runs(rig, chat):
    history = (await start_and_peek(rig, chat)).history
    await rig.turn(chat, "a", reply(call("chat--send", text="bring a torch")))
    before = history.rendering
    meta = {"mcpl-host/send": {"words": ["text"], "silences": True}}
    chat.on["tools/list"] = lambda _: {
        "tools": [{"name": "send", "inputSchema": {}, "_meta": meta}]
    }
    await reconnect(rig, chat)
    await caught_up(history)
    assert await found(rig, chat, "torch") == ["[chat--send] bring a torch"]
    assert history.rendering != before


@pytest.mark.usefixtures("short_runs")
async def test_catching_up_is_told_of_and_resumes_after_a_restart(rig, chat):
    await rig.start(chat)
    await overhear(chat, "a", *(f"line {number}" for number in range(300)))
    await rig.stop()
    rendered, hurry = [], threading.Event()

    def shout(block):
        if isinstance(block, Text) and block.text.startswith("line"):
            hurry.wait(0.05)
            rendered.append(block.text)
            return f"{block.text}!"
        return None

    await rig.start(chat, plugins=[plugin(mcpl_render=shout)], model={"context_tokens": 999_000})
    meanwhile = await ask(rig, chat, "search", query="line 0")
    assert meanwhile["matches"][0]["snippet"] == "line 0"
    assert "behind" in meanwhile["note"]
    await rig.stop()
    assert 0 < len(rendered) < 300

    hurry.set()
    for _ in range(2):
        await caught_up(
            (await start_and_peek(rig, chat, plugins=[plugin(mcpl_render=shout)])).history
        )
        answer = await ask(rig, chat, "search", query="line 0")
        assert (answer["matches"][0]["snippet"], answer.get("behind")) == ("line 0!", None)
        await rig.stop()
    assert len(rendered) == len(set(rendered)) == 300


@pytest.mark.parametrize("kept", KEPT_STORES, ids=lambda p: p.stem)
async def test_a_store_of_each_format_opens_whole(rig, chat, kept):
    restore(kept, rig.folder)
    await caught_up((await start_and_peek(rig, chat)).history)
    rows = (await ask(rig, chat, "extract", channelId="#hall"))["messages"]
    assert [(row["author"], row["content"]) for row in rows] == [
        ("Ann", "When is the launch?"),
        ("wren", "Looking. [tool_use: chat--read]"),
        ("wren", "Friday."),
    ]
    assert await found(rig, chat, "torch", channelId="b") == ["[channel_publish] Bring a torch"]
    for words in "When is the launch?", "contents", "Friday.", "unread chatter":
        assert words in rig.model.seen(0)
    await rig.turn(chat, "a", "a repeat has no turn", messageId="m1")
    assert chat.posts == []


async def test_a_store_of_every_format_is_kept(rig):
    await rig.start()
    with closing(sqlite3.connect(rig.folder / "data" / "history.sqlite3")) as db:
        (latest,) = db.execute("PRAGMA user_version").fetchone()
    assert {kept.stem for kept in KEPT_STORES} == {f"format-{n + 1}" for n in range(latest)}
