"""Pages and actions over plain HTTP, as a browser with no JavaScript uses them."""

import re
from pathlib import Path

import anyio
import pytest

from host_core import ModelError, ModelReply, Text, Thinking, TroubleBegan
from host_core.testing import call, channel, reply

pytestmark = pytest.mark.slow

README = Path(__file__).parents[1] / "README.md"
HALL = "room?server=chat&channel=hall"
BROKEN_PANELS = """

async def fail():
    raise RuntimeError("out of order")


class Broken:
    @hookimpl(optionalhook=True)
    def console_panels(self):
        return [{"title": "Faulty", "read": fail}]


class Misshapen:
    @hookimpl(optionalhook=True)
    def console_panels(self):
        return [{"heading": "Wrong"}]


class Raising:
    @hookimpl(optionalhook=True)
    def console_panels(self):
        raise RuntimeError("no panels")
"""


async def test_every_screen_has_advice_before_the_host_has_ever_run(agent):
    console = await agent.console()
    for page, advice in {
        "overview": "Nothing has been said yet",
        "rooms": "There are no rooms yet",
        "inbox": "Nothing is waiting for you",
        "search?q=anything": "Nothing matches",
        "memory": "Ask the agent for a reminder",
        "usage": "No tokens were used",
        "access": "Rooms appear once",
    }.items():
        words = await console.read(page)
        assert advice in words and "The host is stopped" in words


async def test_the_record_is_shown_while_the_host_is_stopped(agent, console):
    await agent.turn("hall", "When do we meet?", "On Friday.")
    await agent.rig.stop()
    assert "On Friday." in await console.read("room?server=chat&channel=hall")
    assert "It was answered." in await console.read("message?id=m1")
    assert "On Friday." in await console.read("search?q=friday")
    assert "not running" in await console.read("context?server=chat&channel=hall")
    speak = "speak?server=chat&channel=hall&back=room%3Fserver%3Dchat%26channel%3Dhall"
    words = await console.act(speak, text="Words to keep")
    assert "Nothing was posted" in words and "Words to keep" in words


async def test_a_form_that_is_sent_several_times_acts_once(agent, console):
    async def post(once):
        await console.post("speak?server=chat&channel=hall", {"text": "Hi\r\nall", "once": once})

    async with anyio.create_task_group() as tasks:
        for _ in range(3):
            tasks.start_soon(post, "first")
    await post("first")
    assert agent.chat.posts == [("hall", "Hi\nall")]
    await post("second")
    assert len(agent.chat.posts) == 2


async def test_the_server_insists_on_each_confirmation(agent, console):
    agent.chat.on["channels/publish"] = lambda params: agent.chat.disconnect()
    await agent.turn("hall", "hello", "Perhaps posted.")
    agent.rig.model.will("For no room.")
    await agent.rig.host.wait_ready()
    await agent.chat.until(lambda: len(agent.chat.sent("channels/open")) > 3)
    await agent.chat.push("A tick")
    await agent.rig.settle()
    homeless, unconfirmed = await agent.control.drafts()
    assert "Confirm that it may appear twice" in await console.act(f"send?id={unconfirmed.id}")
    assert "Choose one for it" in await console.act(f"send?id={homeless.id}")
    assert "Choose a room" in await console.read("inbox")
    assert "you did not confirm" in await console.act("erase?message=m1")
    assert len(agent.chat.posts) == 1 and await agent.control.why("m1")


async def test_a_failing_model_and_queued_words_are_shown(agent, console):
    agent.rig.model.probe = failure = ModelError("the key was revoked")
    agent.rig.model.will(*[failure] * 20)
    await agent.chat.hear("hall", "hello")
    await agent.rig.until(lambda: agent.rig.events(TroubleBegan))
    words = await console.read("overview")
    assert "the key was revoked" in words and "failing" in words and "Needs attention" in words

    agent.chat.on["initialize"] = lambda params: anyio.sleep_forever()
    agent.chat.disconnect()
    await agent.chat.until(lambda: len(agent.chat.sent("initialize")) > 1)
    assert "in the outbox" in await console.act("speak?server=chat&channel=hall", text="Later")
    for page in "room?server=chat&channel=hall", "inbox":
        assert "Later queued" in await console.read(page)
    assert re.search("A turn here is paused.*the key was revoked", await console.read(HALL))


async def test_long_lists_have_pages_and_filters(agent, console):
    await agent.chat.register(*(channel(f"room-{n}", initiallyOpen=False) for n in range(1200)))
    for number in range(25):
        await agent.turn("news", "News", f"Draft number {number}.")
    await agent.overhear("hall", *(f"Remark {n}." for n in range(120)))
    rooms = await console.read("rooms")
    assert "1,203 rooms" in rooms and "Page 1 of 25" in rooms and rooms.count("#room-") < 50
    assert "#room-1199" in await console.read("rooms?q=ROOM-1199")
    assert "Draft number 0." not in await console.read("inbox")
    assert "Draft number 0." in await console.read("inbox?drafts=2")
    assert "Draft number 0." in await console.read("inbox?q=number+0")

    async def follow(page, label):
        found = re.search(f'href="([^"]*)">{label}', (await console.get(page)).text)
        return found[1].replace("&amp;", "&")

    room = "room?server=chat&channel=hall"
    assert "Remark 69." not in await console.read(room)
    assert "Remark 69." in await console.read(await follow(room, "Earlier messages"))
    assert "Remark 94." in await console.read(await follow("search?q=remark", "Older matches"))


async def test_summaries_are_shown_with_their_circle(agent):
    agent.rig.model.summary = "We talked at length."
    await agent.start(model={"context_tokens": 12_000, "max_output_tokens": 500})
    while not await agent.control.summaries():
        await agent.turn("dm", "many words " * 200, "I see.")
    words = await (await agent.console()).read("memory")
    assert re.search("Summaries secrets .* We talked at length", words)


async def test_the_readmes_panel_works_beside_ones_that_fail(agent, tmp_path):
    example = re.search("```python\n(.*?)```", README.read_text(), re.DOTALL)[1]
    (tmp_path / "links.py").write_text(example + BROKEN_PANELS)
    (package := tmp_path / "links-1.dist-info").mkdir()
    (package / "METADATA").write_text("Name: links\nVersion: 1\n")
    others = (f"{each.lower()} = links:{each}" for each in ("Broken", "Misshapen", "Raising"))
    (package / "entry_points.txt").write_text("\n".join(["[mcpl_host]", "links = links", *others]))
    names = ["console", "broken", "misshapen", "raising", "links"]
    agent.config.write_text(f"plugins.enable = {names}")
    (saved := tmp_path / "data/plugins/links/map.url").parent.mkdir(parents=True)
    saved.write_text("<b>The map</b>")

    console = await agent.console(PYTHONPATH=str(tmp_path))
    words = await console.read("memory")
    assert "Saved links" in words and "<b>The map</b>" in words and "Summaries" in words
    assert "RuntimeError: out of order" in words and "console_panels is wrong" in words
    remove = "panel?panel=links.0&name=Remove&id=map"
    assert "The link is removed." in await console.act(remove)
    assert not saved.exists()
    assert "There is no link 'map'." in await console.act(remove)


async def test_words_for_a_whisper_never_go_to_the_whole_channel(agent, console):
    await agent.turn("hall", "hello", "Hello.")
    room = (await console.get("room?server=chat&channel=hall&audience=bo")).text
    action = re.search(r'action="(speak[^"]*)', room)[1].replace("&amp;", "&")
    assert "whispers with bo" in await console.act(action, text="Only for Bo")
    assert agent.chat.posts == [("hall", "Hello.")]


async def test_a_call_that_needs_approval_is_not_called_an_error(agent, console):
    calls = call("chat--wipe", what="all"), call("chat--missing")
    await agent.turn("hall", "Wipe it.", reply(*calls), "I have asked.")
    words = await console.read(HALL)
    assert "chat--wipe waiting for approval" in words and "chat--missing error" in words
    [approval] = await agent.control.approvals()
    assert f"inbox?q={approval.id}" in (await console.get(HALL)).text
    await agent.rig.stop()
    await agent.control.approve(approval.id)
    assert "chat--wipe approved" in await console.read(HALL)
    await agent.start()
    await agent.rig.settle()
    assert "chat--wipe approved and made" in await console.read(HALL)


async def test_words_that_wait_for_approval_link_to_their_request(agent):
    await agent.start(
        speech={"routing": "hybrid"}, permissions=[{"elsewhere": True, "action": "ask"}]
    )
    console = await agent.console()
    await agent.turn("hall", "Tell them.", ">>>#dm Words for elsewhere")
    room = (await console.get(HALL)).text
    words = await console.read(re.search('href="([^"]*)">Open in the inbox', room)[1])
    assert "Approve" in words and words.count("Words for elsewhere") == 1


async def test_a_post_to_another_room_is_set_apart(agent, console):
    publish = call("channel_publish", channelId="dm", content="For there")
    await agent.turn("hall", "Tell them.", reply("For here", publish))
    room = (await console.get(HALL)).text
    [quoted] = re.findall("<blockquote.*?</blockquote>", room, re.DOTALL)
    assert "#dm" in quoted and "For there" in quoted and "For here" not in quoted


async def test_each_providers_reasoning_is_shown_once_in_one_fold(agent, console):
    details = [{"type": "reasoning.text", "text": "Idea 4."}, {"data": "CIPHER"}]
    shapes = [
        {"type": "thinking", "thinking": "Idea 1.", "signature": "CIPHER"},
        {"type": "redacted_thinking", "data": "CIPHER"},
        {"type": "reasoning", "encrypted_content": "CIPHER", "summary": [{"text": "Idea 2."}]},
        {"message_fields": {"reasoning_content": "Idea 3."}},
        {"message_fields": {"reasoning": "Idea 4.", "reasoning_details": details}},
        {"content_part": {"type": "thinking", "thinking": [{"type": "text", "text": "Idea 5."}]}},
    ]
    labels = [{"phase": "final_answer"}, {"call_fields": {"extra_content": "CIPHER"}}]
    for data in shapes, labels, shapes[1:2]:
        thoughts = (Thinking("scripted", each) for each in data)
        await agent.turn("hall", "Think.", ModelReply((*thoughts, Text("Done."))))
    words = await console.read(HALL)
    assert re.findall(r"Idea (\d)", words) == list("12345") and "CIPHER" not in words
    assert words.count("Reasoning") == 2 and words.count("no readable reasoning") == 1


async def test_edits_and_reactions_do_not_look_like_new_messages(agent, console):
    for tag, text in ("ambient", "Teh plan"), ("edited", "The plan"), ("reaction", "+1"):
        await agent.chat.hear("hall", text, messageId="same", tags=[f"chat:{tag}"])
    words = await console.read(HALL)
    assert re.search(r"\d Why Teh plan .* edit ?Why The plan .* reaction ?Why \+1", words)


async def test_the_link_to_a_forgotten_message_does_not_show_another(agent, console):
    await agent.overhear("hall", "To be forgotten", "Take the m1 motorway")
    await agent.control.forget(message_ids=["m1"])
    assert (await console.get("message?id=m1")).status == 404


async def test_access_shows_only_rules_and_advice_that_apply(agent):
    await agent.start(circles=[])
    console = await agent.console()
    words = await console.read("access")
    owner, others = re.search("Groups owner(.*)Everyone else(.*)What each", words).groups()
    assert "chat--wipe" not in owner and "ask chat--wipe permissions[1]" in others
    assert "isolate_private_rooms" in words
    await agent.rig.stop()
    for each in agent.chat.channels:
        each["metadata"] = {"isPrivate": False}
    await agent.start(circles=[], privacy={"isolate_private_rooms": True})
    assert "isolate_private_rooms" not in await console.read("access")
