"""What the index reads of a call, and what it does when that changes."""

import pytest

from host_core import hookimpl
from host_core.testing import StandInServer, call, channel

TELEGRAM = {
    "send_message": "message",
    "reply_to_message": "text",
    "send_file": "caption",
    "send_scheduled_message": "message",
    "create_poll": "question",
    "edit_message": "new_text",
}
WITH_CONTENT = dict.fromkeys(
    ("send_message", "reply_message", "send_dm", "edit_message"), "content"
)


def add_server(agent, tools, name="stand-in"):
    tools = dict.fromkeys(tools, "done")
    agent.servers.append(StandInServer("s", [channel("c")], name=name, tools=tools))


@pytest.mark.parametrize(
    ("family", "rows"),
    [
        ("telegram", TELEGRAM),
        ("eidoverse", {"say": "text", "whisper": "text"}),
        ("discord", WITH_CONTENT),
        ("slack", WITH_CONTENT),
    ],
)
async def test_a_send_reads_as_its_bare_name_and_its_words(agent, family, rows):
    add_server(agent, rows)
    agent.servers[-1].settings["family"] = family
    await agent.start(family)
    for tool, argument in rows.items():
        await agent.does(call(f"s--{tool}", file_path="kite.pdf", **{argument: f"kite {tool}"}))
    assert set(await agent.finds("kite")) == {f"[{tool}] kite {tool}" for tool in rows}


async def test_text_is_not_read_on_the_sends_that_take_content(agent, endpoint):
    add_server(agent, WITH_CONTENT)
    await agent.start("discord", "slack", "telegram")
    await agent.does(*(call(f"s--{tool}", text="heron") for tool in WITH_CONTENT))
    await agent.does(call("s--send_dm", content="kite"))
    assert await agent.finds("kite") == ["[send_dm] kite"]
    assert "heron" not in str(endpoint.requests)


async def test_private_tools_are_read_by_their_exact_names(agent, endpoint):
    add_server(agent, ["think"])
    await agent.start()
    await agent.does(call("think", content="kite permit"), "On it")
    await agent.does(call("journal", title="kite", blank=" ", page=3, body="flown"))
    await agent.does(call("private_note", note="kite string"))
    await agent.does(call("skip_reply", reason="kite chatter"))
    await agent.does(call("s--think", content="heron"), call("chat--read", path="heron"))
    assert set(await agent.finds("kite")) == {
        "[think] kite permit\nOn it",
        "[journal] kite\n[journal] flown",
        "[private_note] kite string",
        "[skip_reply] kite chatter",
    }
    assert "heron" not in str(endpoint.requests) and "contents" not in str(endpoint.requests)
    plain = await agent.result("history--search", query="permit")
    assert not plain.is_error and "kite" not in plain.text


async def test_private_tools_can_be_left_out_and_taken_in_later(agent, endpoint):
    await agent.start(include_private_tools=False)
    await agent.does(call("think", content="kite permit"), "kite ready")
    assert await agent.finds("kite") == ["kite ready"]
    assert "permit" not in str(endpoint.requests)
    await agent.start()
    assert await agent.finds("kite") == ["[think] kite permit\nkite ready"]


async def test_notes_are_gone_before_the_index_has_caught_up(agent, endpoint):
    await agent.start()
    await agent.hears("kite seen")
    await agent.does(call("think", content="kite permit"), "On it")
    await agent.does(call("think", content="kite permit again " * 100))
    assert len(await agent.finds("kite")) == 3

    endpoint.interfere = lambda texts: "On it" in texts and (503, {})
    await agent.rig.stop()
    endpoint.requests.clear()
    await agent.start(include_private_tools=False)
    answer = await agent.search("kite", minScore=0.2)
    assert [hit["snippet"] for hit in answer["hits"]] == ["kite seen"]
    assert answer["index"]["behind"] and "503" in answer["index"]["lastError"]

    endpoint.interfere = lambda texts: None
    assert await agent.finds("on it") == ["On it"]
    assert "permit" not in str(endpoint.requests)
    await agent.rig.stop()
    assert not any(b"permit" in file.read_bytes() for file in agent.index_file.parent.iterdir())


async def test_a_plugin_picked_later_embeds_only_what_it_alters(agent, endpoint):
    add_server(agent, TELEGRAM, name="telegram")
    await agent.start()
    await agent.hears("kite seen")
    await agent.does(call("s--create_poll", question="kite on Friday?"))
    assert await agent.finds("kite") == ["kite seen"]

    endpoint.embedded.clear()
    await agent.start("telegram")
    assert await agent.finds("kite") == ["kite seen", "[create_poll] kite on Friday?"]
    assert set(endpoint.embedded) == {"kite", "[create_poll] kite on Friday?"}


class Censor:
    @hookimpl
    def mcpl_render(self, block):
        return {"kite one": "", "kite two": "kite redacted"}.get(getattr(block, "text", None))


async def test_a_new_renderer_replaces_and_drops_entries_after_a_restart_midway(agent, endpoint):
    await agent.start()
    await agent.hears("kite one", "kite kite", *(f"n{number}" for number in range(150)), "kite two")
    assert len(await agent.finds("kite", minScore=0.7)) >= 3

    endpoint.interfere = lambda texts: "kite redacted" in texts and (503, {})
    await agent.start(Censor())
    await agent.hears("heron")
    answer = await agent.search("heron", limit=1)
    assert answer["hits"][0]["snippet"] == "heron"
    assert 0 < answer["index"]["behind"] < 64

    await agent.start(Censor())
    assert (await agent.search("kite"))["index"]["behind"]
    endpoint.interfere = lambda texts: None
    found = await agent.finds("kite")
    assert [text for text in found if "kite" in text] == ["kite kite", "kite redacted"]
