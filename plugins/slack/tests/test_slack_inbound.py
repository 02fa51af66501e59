"""Where a message is from, and what its text comes to."""

import pytest

from host_core import Destination, Place
from host_core.testing import call, channel, reply
from support import found

both_generations = pytest.mark.parametrize("exact", [False, True])

NOTE = "<system>Subscribed to #ops.</system>"
BACKSCROLL = (
    '<backscroll channel="#ops" count="2">\n[t id=1.0] Bo: a\n[t id=1.1] Ann: b\n</backscroll>'
)
LOCATION = "[#ops (Club) channelId=C1 thread=1.1 id=3.3] "


def ops(thread_id=None):
    return Place(Destination("slack", "slack:C1"), thread_id)


@both_generations
@pytest.mark.parametrize(
    "origin",
    [
        {"channelId": "C1", "threadTs": "1.1"},
        {"channelId": "C1", "mcplChannelId": "slack:C1", "threadTs": "1.1"},
        {"channelId": "C1", "mcplChannelId": "slack:C1", "threadTs": "1.1", "threadId": "1.1"},
    ],
)
async def test_a_push_is_answered_in_its_thread(slack, origin):
    await slack.start()
    await slack.pushed_turn("Here.", **origin)
    assert slack.said == [("C1", "1.1", "Here.")]


async def test_odd_origins(slack):
    await slack.start()
    for origin, place in [
        ({"channelId": "C1"}, ops()),
        ({"channelId": "C1", "threadTs": "3.3"}, ops()),  # It is the thread's parent.
        ({"channelId": "C1", "threadTs": ""}, ops()),
        ({"channelId": "C1", "threadTs": ["1.1"]}, ops()),
        ({"channelId": "C2", "mcplChannelId": "slack:C1"}, ops()),
        ({"threadTs": "1.1"}, None),
        ({"channelId": 7}, None),
        ({"channelId": "not an id"}, None),
        ({"mcplChannelId": "discord:1:2"}, None),
    ]:
        await slack.pushed_turn(**origin)
        assert slack.heard.place == place, origin


@pytest.mark.parametrize(
    ("quirk", "origin", "place"),
    [
        ("bare_push_channel", {"channelId": "C1"}, None),
        ("push_thread_ts", {"channelId": "C1", "threadTs": "1.1"}, ops()),
        ("push_thread_ts", {"mcplChannelId": "slack:C1", "threadId": "1.1"}, ops("1.1")),
        ("unregistered_channels", {"mcplChannelId": "slack:C9"}, None),
    ],
)
async def test_with_a_quirk_off_a_push_is_read_strictly(slack, quirk, origin, place):
    await slack.start(quirk)
    await slack.pushed_turn(**origin)
    assert slack.heard.place == place


@both_generations
@pytest.mark.parametrize("origin", [{"channelId": "C9"}, {"mcplChannelId": "slack:C9"}])
async def test_a_newly_joined_channel_is_answered_and_never_opened(mcpl_rig, slack, origin):
    await slack.start()
    await slack.pushed_turn("Hello.", text="[#new (Club)] Ann: hi", threadTs="1.1", **origin)
    assert slack.calls("reply_message") == [
        {"channelId": "C9", "messageId": "1.1", "content": "Hello."}
    ]
    assert "slack:C9" not in [each["channelId"] for each in slack.sent("channels/open")]
    assert mcpl_rig.host.channels.resolve("#new").id == "slack:C9"


async def test_a_strangers_first_dm_is_a_channel_with_their_name(mcpl_rig, slack):
    await slack.start()
    send = reply(call("slack--send_dm", userId="U9", content="Welcome."))
    await slack.pushed_turn("Welcome.", channelId="D9", authorId="U9", authorName="Cy")
    assert slack.said == [("D9", None, "Welcome.")]
    assert {mcpl_rig.host.channels.resolve(name).id for name in ("@cy", "<@U9>")} == {"slack:D9"}

    slack.tools["send_dm"] = slack.failure("socket hang up")
    await mcpl_rig.turn(slack, "slack:C1", send, "I tried Cy.")
    assert slack.posts == [("slack:C1", "I tried Cy.")]


async def test_a_registered_dm_is_found_by_its_person(mcpl_rig, slack):
    await slack.start()
    for number, (label, name) in enumerate(
        [
            ("DM: @Bo (Club (EU))", "@bo"),
            ("DM: @Cy (she) (Club)", "@Cy (she)"),
            ('DM: @"O\'Dee" (Club)', "@O'Dee"),
        ],
        start=2,
    ):
        await slack.register(channel(f"slack:D{number}", label, address={"userId": f"U{number}"}))
        for target in name, f"<@U{number}>":
            assert mcpl_rig.host.channels.resolve(target).id == f"slack:D{number}"


async def texts(slack, text, name="Ann"):
    await slack.hear("slack:C1", text, author={"id": "U1", "name": name}, tags=["chat:ambient"])
    await slack.rig.settle()
    return [block.text for block in slack.heard.content]


async def test_each_builds_prefix_is_taken_off(slack):
    await slack.start()
    for location in [
        "",
        "[#ops in thread (Club)] ",
        "[DM (Club (EU))] ",
        "[in thread] ",
        "[id=3.3] ",
        "[channelId=C1 thread=1.1 id=3.3] ",
        "[C1 (Club) channelId=C1 id=3.3] ",
        '["#a&b" ("[x] Club") channelId=C1 id=3.3] ',
        LOCATION,
    ]:
        assert await texts(slack, f"{location}Ann: at 5: ok") == ["at 5: ok"], location
    for name, shown in [
        ("O'Dee (.*)", "O'Dee (.*)"),
        ("O'Dee <3", '"O\'Dee \\u003c3"'),
        ('"Q"', '"Q"'),
        ("[DM] Bo: x", "[DM] Bo: x"),
    ]:
        assert await texts(slack, f"{LOCATION}{shown}: hi", name) == ["hi"], name


async def test_notes_are_kept_apart_from_the_words(slack):
    await slack.start()
    for notes, kept in [(NOTE, NOTE), (f"{NOTE}\n{BACKSCROLL}\n{NOTE}", f"{NOTE}\n{NOTE}")]:
        for location in "", LOCATION:
            assert await texts(slack, f"{notes}\n{location}Ann: hi") == [kept, "hi"]


async def test_a_persons_words_are_never_taken_for_a_prefix(slack):
    await slack.start()
    for words in "Ann: twice", f"{LOCATION}Ann: pasted", f"see\n{BACKSCROLL}\nAnn: this":
        assert await texts(slack, f"Ann: {words}") == [words]
    for text in [
        "no prefix",
        "Bo: someone else",
        '"Bo": someone else',
        '"\\q": not JSON',
        "[urgent] Ann: not a location",
        "[id=3.3] Bo: quoting [id=1.1] Ann: hi",
        "<backscroll with no end\nAnn: hi",
        f"Ann: {NOTE}",
    ]:
        assert await texts(slack, text) == [text]


async def test_a_file_sent_with_no_words_keeps_its_note(slack):
    await slack.start()
    blocks = [{"type": "text", "text": text} for text in (f"{LOCATION}Ann: ", "[attachments: 1]")]
    await slack.hear("slack:C1", "", content=blocks)
    await slack.rig.settle()
    assert slack.heard.text == "[attachments: 1]"


async def test_the_model_is_told_the_author_once_and_search_finds_the_words(mcpl_rig, slack):
    await slack.start()
    await slack.pushed_turn(text=f"{LOCATION}Ann: ripe plums", channelId="C1", threadTs="1.1")
    assert mcpl_rig.model.seen().count("Ann") == 1
    assert 'thread="1.1"' in mcpl_rig.model.seen()
    assert await found(mcpl_rig, slack, "plums") == ["ripe plums"]
