import anyio
import pytest

from host_core import ModelError
from host_core.testing import call, channel, reply
from support import SEND_ROW, Gate, after, overhear, routing, take_down, working

pytestmark = pytest.mark.usefixtures("configured")


def fates(story):
    return [
        (each["text"], each["state"], each["place"] and each["place"]["channel_id"])
        for each in story["segments"]
    ]


async def test_a_story_runs_from_receipt_to_each_segment(rig, chat, command, report):
    rules = [{"author": "nobody", "action": "never"}, {"author": "ann", "action": "now"}]
    await rig.start(chat, wake=rules, send_tools=[SEND_ROW])
    send = reply(call("chat--send", to="a", text="Friday."))
    await rig.turn(chat, "a", working("Looking."), send, "I told her.", messageId="900")
    story = report("why", "900")
    assert (story["wake"], story["answered"]) == ({"action": "now", "decided_by": "wake[1]"}, True)
    assert fates(story) == [
        ("Looking.", "delivered", "a"),
        ("Friday.", "delivered", "a"),
        ("I told her.", "held", "a"),
    ]
    assert [each["decided_by"] for each in story["segments"]] == ["routing", "silencing", "routing"]
    assert [each["name"] for each in story["turns"][0]["calls"]] == ["think", "chat--send"]
    told = command("why", story["id"]).stdout
    for words in (
        "[[wake]] number 2",
        "routed by plugin routing",
        "a send tool already spoke",
        "d-0",
    ):
        assert words in told


async def test_each_kind_of_silence_has_its_own_answer(rig, chat, other, report):
    chat.channels.append(channel("news", direction="inbound"))
    await rig.start(chat, other, send_tools=[SEND_ROW])
    elsewhere = reply(call("channel_publish", channelId="b", content="Over here."))
    nowhere = reply("Here.", call("chat--send", text="Anywhere."))
    for channel_id, lines, tags, verdict in (
        (
            "a",
            [working("Let me look."), ModelError("no way", "refused")],
            [],
            "the model failed: no way.",
        ),
        ("a", [nowhere, ""], [], "A send tool posted, but the host cannot tell where"),
        ("a", [], ["chat:ambient"], "It did not wake the agent, by the default rules"),
        ("a", [""], [], "The model wrote no reply."),
        ("a", [reply(call("skip_reply"))], [], "The agent chose to end its turn"),
        ("a", [reply("Hm.", call("skip_reply"))], [], "The agent's words were kept private"),
        ("a", [ModelError("unsafe", "refused")] * 2, [], "ended early: the model failed: unsafe."),
        ("a", [elsewhere, ""], [], "The agent spoke, but not where it was asked."),
        ("news", ["Oh."], [], "is inbound-only"),
        ("news", [reply(call("other--send", text="FYI")), "Oh."], [], "are not posted"),
    ):
        await rig.turn(chat, channel_id, *lines, text=verdict, tags=tags)
        await rig.turn(chat, "b", "An answer, which hides nothing.")
        story = report("why")
        assert (story["text"], verdict in story["verdict"]) == (verdict, True)


async def test_a_send_is_a_reply_unless_it_was_aimed_elsewhere(rig, chat, report):
    chat.tools["send"] = "sent"
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="Anywhere.")), "")
    assert report("why") is None
    await rig.turn(chat, "a", reply(call("chat--send", channelId="b", text="There.")), "")
    assert report("why")["verdict"] == "The agent spoke, but not where it was asked."


async def test_chatter_does_not_hide_that_a_mention_was_ignored(rig, chat, command):
    await rig.start(chat)
    await rig.turn(chat, "a", "")
    assert command("why").stderr == ""
    await overhear(chat, "b", "noise")
    done = command("why")
    assert ("noise" in done.stdout, done.stderr.endswith("no reply is m1.\n")) == (True, True)


async def test_a_bounce_and_the_later_fate_of_its_draft(rig, chat, report):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", ">>nowhere Friday.", "", messageId="900")
    assert fates(story := report("why")) == [("Friday.", "bounced", None)]
    assert "no channel is called 'nowhere'" in story["verdict"]
    resend = call("drafts", action="resend", draftIds=["d-0000001"], destination="a")
    await rig.turn(chat, "a", reply(resend))
    assert fates(story := report("why", "900"))[1:] == [("Friday.", "delivered", "a")]
    assert (story["answered"], report("why")) == (True, None)


async def test_what_is_still_under_way(rig, chat, report):
    await rig.start(chat, wake=[{"channel": "b", "action": "debounce", "debounce_seconds": 99}])
    rig.model.will((gate := Gate()).then("Late."))
    await chat.hear("a", "first")
    await gate.reached.wait()
    assert report("why")["verdict"] == "Its turn has not ended."
    await take_down(rig, chat)
    gate.opened.set()
    await rig.settle()
    assert report("why")["verdict"] == "The agent's words are in the outbox: server 'chat' is away."
    await rig.stop()
    del chat.on["initialize"]
    await rig.start(chat, wake=[{"action": "debounce", "debounce_seconds": 99}])
    await chat.hear("b", "second")
    assert "waiting for its turn, debounced until" in report("why")["verdict"]
    await rig.stop()
    assert report("why")["verdict"].endswith("The host is not running.")


async def test_a_follow_up_is_not_answered_by_what_came_before_it(rig, chat, report):
    await rig.start(chat)
    await rig.turn(chat, "a", after(lambda: chat.hear("a", "and you?"), working("One.")), "")
    story = report("why")
    assert (story["text"], story["turns"][0]["id"], story["segments"]) == ("and you?", 1, [])


async def test_ticks_echoes_and_reactions_do_not_hide_a_person(rig, chat, report):
    await rig.start(chat)
    await chat.push("tick")
    await rig.settle()
    assert report("why")["text"] == "tick"
    await overhear(chat, "a", "anyone?")
    await chat.push("tock")
    for tag in "chat:from-self", "chat:reaction":
        await rig.turn(chat, "a", tags=[tag])
    assert report("why")["text"] == "anyone?"


async def test_a_message_is_named_by_any_id_by_its_words_or_by_its_reply(
    rig, chat, command, report
):
    await rig.start(chat)
    await rig.turn(chat, "a", "Yes.", text="Is it \x1b[2J FRIDAY?", messageId="7' OR 1")
    await rig.turn(chat, "b", text="other", messageId="7' OR 1")
    await chat.push("tick", eventId="e9")
    for name in "m1", "m3", "friday", "yes.", report("why", "m1")["segments"][0]["message_id"]:
        assert report("why", name)["id"] == "m1"
    assert report("why", "e9")["text"] == "tick"
    twice = command("why", "7' OR 1")
    assert ("'other'" in twice.stdout, twice.stderr) == (True, "That also matches m1.\n")
    assert "\x1b" not in command("why", "m1").stdout
    missing = command("why", "m999")
    assert (missing.exit_code, "`drop` rule" in missing.stderr) == (1, True)


def test_before_the_first_run_there_is_nothing_to_tell(command, tmp_path):
    assert "No stored message" in command("why").stdout
    assert not (tmp_path / "data").exists()


async def test_in_a_chat_the_files_rules_keep_their_numbers(mcpl_host, chat, report):
    async with chat:
        mcpl_host.configure('wake = [{ action = "never" }]', chat=chat.settings)
        started = anyio.open_process([mcpl_host.program, "chat"], cwd=mcpl_host.folder)
        async with await started as process:
            await chat.until(lambda: chat.sent("channels/open"))
            await chat.hear("a", "from afar")
            await process.stdin.send(b"from here\n")
            await process.stdin.aclose()
            await process.wait()
    deciders = [report("why", words)["wake"]["decided_by"] for words in ("from afar", "from here")]
    assert deciders == ["wake[0]", "mcpl-host chat"]
