import json

import pytest

from host_core import Attachment
from host_core.testing import call, reply

ANN, FAMILY, CLUB = "home:dm:42", "home:group:55", "home:supergroup:77"
TO_US = {"isReply": True, "isReplyToBot": True, "isMention": True, "botUserId": "7"}
IN_OUR_TOPIC = TO_US | {"replyToMessageId": "500"}
NAMED = {"replyToAuthorName": "Wren", "replyToAuthorUsername": "Wren_H"}


async def test_an_untagged_message_is_tagged_from_its_metadata(tg):
    quoting = IN_OUR_TOPIC | NAMED | {"replyToContent": "ask @wren_h"}
    with_ids = '↳ in reply to Wren [message_id 500]: "ask @wren_h"\nAnn [message_id 501]: hi'
    cases = [
        (ANN, None, "hi", {}, "dm private addressed"),
        (FAMILY, None, "hi", {}, "ambient"),
        (FAMILY, None, "hi", {"isMention": False, "isReply": True}, "ambient"),
        (FAMILY, None, "hi", {"isMention": True}, "mention addressed"),
        (FAMILY, None, "hi", TO_US, "reply addressed"),
        (CLUB, "500", "hi", TO_US | {"replyToMessageId": "600"}, "reply addressed thread"),
        (CLUB, "500", "hi", IN_OUR_TOPIC, "ambient thread"),
        (CLUB, "500", "hi", IN_OUR_TOPIC | {"mentionIds": ["7"]}, "mention addressed thread"),
        (CLUB, "500", "@wren_h hi", IN_OUR_TOPIC, "mention addressed thread"),
        (CLUB, "500", "@WREN_h hi", IN_OUR_TOPIC | NAMED, "mention addressed thread"),
        (CLUB, "500", "@wren_hill me@wren_h", IN_OUR_TOPIC | NAMED, "ambient thread"),
        (CLUB, "500", '↳ in reply to Wren: "ask @wren_h"\nAnn: hi', quoting, "ambient thread"),
        (CLUB, "500", with_ids, quoting, "ambient thread"),
    ]
    await tg.start()
    for chat, topic, text, metadata, expected in cases:
        before = len(tg.rig.model.requests)
        message = await tg.hear(chat, text=text, threadId=topic, metadata=metadata, tags=[])
        assert message.tags == {f"chat:{tag}" for tag in expected.split()}, text
        assert (len(tg.rig.model.requests) > before) == ("addressed" in expected)


async def test_the_servers_own_tags_stand(tg):
    await tg.start()
    tags = ["chat:ambient", "chat:from-human"]
    message = await tg.hear(FAMILY, metadata={"isMention": True}, tags=tags)
    assert message.tags == set(tags)


async def test_without_the_quirk_untagged_talk_wakes_the_agent(tg):
    await tg.start(off=["tags_from_metadata"])
    await tg.turn(FAMILY, "Yes?", tags=[])
    assert tg.posts == [(FAMILY, "Yes?")]


async def test_a_transcripts_push_is_not_taken_for_ambient_talk(tg):
    tg.server.manifest["pushEvents"] = True
    tg.server.manifest["featureSets"]["telegram.transcripts"] = {"uses": ["pushEvents"]}
    await tg.start()
    await tg.server.push("see you at eight", featureSet="telegram.transcripts")
    await tg.rig.settle()
    assert "see you at eight" in tg.rig.model.seen()


async def test_only_the_speakers_own_header_is_removed(tg):
    known, answers = {"senderUsername": "ann_k"}, {"isReply": True}
    bo, quoted = {"replyToAuthorName": "Bo"}, {"replyToContent": 'x"\nAnn: y'}
    cases = [
        ("Ann (@ann_k): hi", known, "hi"),
        ("Ann: Ann: is my name", {}, "Ann: is my name"),
        ("Ann: is my name", known, "Ann: is my name"),
        ("Bo: said this\nAnn: and I this", {}, "Bo: said this\nAnn: and I this"),
        ("↳ in reply to Bo\nAnn: hi", answers | bo, "↳ in reply to Bo\nhi"),
        ("↳ in reply to Bo\nAnn: hi", {}, "↳ in reply to Bo\nAnn: hi"),
        ("Ann: hi", answers, "hi"),
        (
            '↳ in reply to Bo: "x"\nAnn: y"\nAnn: hi',
            answers | bo | quoted,
            '↳ in reply to Bo: "x"\nAnn: y"\nhi',
        ),
        (
            '↳ in reply to: "x"\nAnn: y"\nAnn: hi',
            answers | quoted,
            '↳ in reply to: "x"\nAnn: y"\nhi',
        ),
    ]
    await tg.start()
    for text, metadata, expected in cases:
        message = await tg.hear(FAMILY, text=text, metadata=metadata, tags=["chat:ambient"])
        assert message.text == expected


async def test_a_header_with_ids_is_removed_and_a_forward_stays_marked(tg):
    reply_line = "↳ in reply to Bo (away) [message_id 3]"
    forwarded = "[forwarded from News, 2027-01-05 09:30 UTC]"
    cases = [
        ("Ann (ops) (@ann_k) [message_id 4]: hi", {"senderUsername": "ann_k"}, "hi"),
        (f"Ann (ops) [message_id 4] {forwarded}: hi", {}, f"{forwarded}: hi"),
        ("Ann (ops) [message_id 4]: [message_id 5]: hi", {}, "[message_id 5]: hi"),
        (
            f'{reply_line}: "tea?"\nAnn (ops) [message_id 4]: hi',
            {"isReply": True, "replyToAuthorName": "Bo [away]", "replyToContent": "tea?"},
            f'{reply_line}: "tea?"\nhi',
        ),
        (
            "↳ in reply to [message_id 3]\nAnn (ops) [message_id 4]: hi",
            {"isReply": True},
            "↳ in reply to [message_id 3]\nhi",
        ),
    ]
    await tg.start()
    more = {"author": {"id": "42", "name": "Ann [ops]"}, "tags": ["chat:ambient"]}
    for text, metadata, expected in cases:
        assert (await tg.hear(FAMILY, text=text, metadata=metadata, **more)).text == expected


async def test_a_photo_with_no_caption_does_not_get_its_header_for_one(tg):
    photo = {"type": "resource", "uri": "telegram://message/home/42/1"}
    await tg.start()
    for header in "Ann", "Ann [message_id 4]":
        message = await tg.hear(ANN, content=[{"type": "text", "text": header}, photo])
        assert list(map(type, message.content)) == [Attachment]
    assert (await tg.hear(ANN, text="Ann")).text == "Ann"


async def test_a_captioned_photo_keeps_its_attachment_and_is_found_by_its_words(tg):
    photo = {"type": "resource", "uri": "telegram://message/home/42/1"}
    await tg.start()
    message = await tg.hear(ANN, content=[{"type": "text", "text": "Ann: the heron"}, photo])
    assert isinstance(message.content[1], Attachment)
    await tg.turn(FAMILY, reply(call("history--search", query="heron")))
    [match] = json.loads(tg.rig.model.results()[-1].text)["matches"]
    assert match["snippet"].startswith("the heron")


@pytest.mark.parametrize("author", [None, {"id": "1"}])
async def test_odd_metadata_is_no_obstacle(tg, author):
    keys = "chatTitle senderUsername mentionIds replyToAuthorUsername replyToContent"
    await tg.start()
    metadata = TO_US | {key: {"odd": 1} for key in keys.split()}
    await tg.turn("home:dm:99", "Hello", author=author, metadata=metadata, tags=[])
    assert tg.posts == [("home:dm:99", "Hello")]
