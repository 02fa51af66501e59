"""Telegram Desktop's export gives the messages that the live server would have."""

import json
from datetime import UTC, datetime

import pytest

from host_core import UNVERIFIED, Attachment, BadRecord, Channel, ServerInfo, Text
from mcpl_host_telegram import mcpl_import_formats

[FORMAT] = mcpl_import_formats()


def said(id, sender="user42", **more):
    dates = {"date": "2024-01-01T03:00:00", "date_unixtime": "1704067200"}
    author = {"from": "Änn", "from_id": sender}
    return {"id": id, "type": "message", **dates, **author, "text": "hi", **more}


def chat(type, id, *messages):
    return {"name": "Club", "type": type, "id": id, "messages": messages}


def account(owner, *chats):
    return {"personal_information": {"user_id": owner}, "chats": {"list": chats}}


@pytest.fixture
def read(tmp_path):
    def read(export, encoding="utf-8", **own_ids):
        text = export if isinstance(export, str) else json.dumps(export, ensure_ascii=False)
        (tmp_path / "result.json").write_text(text, encoding)
        saved = [
            Channel(server_id="t", id=f"telegram:{label}:saved", address={"peerId": id})
            for label, id in own_ids.items()
        ]
        server = ServerInfo(id="t", channels={each.id: each for each in saved})
        assert FORMAT.recognises(tmp_path)
        return list(FORMAT.read(tmp_path, server))

    return read


def test_a_whole_account_has_its_live_ids_and_no_login_codes(read):
    export = account(
        7,
        chat("saved_messages", 7, said(1, "user7")),
        chat("personal_chat", 777000, said(2, "user777000")),
        chat("personal_chat", 5_000_000_000, said(3, "user5000000000")),
        chat("private_group", 55, said(4)),
        chat("public_supergroup", 77, said(5, "channel77")),
    )
    export["left_chats"] = {"list": [chat("private_channel", 88, said(6, "channel88"))]}
    found = read(export, work=9, home=7)
    assert [(m.place.channel_id, m.author.id, m.tags, m.privacy.is_private) for m in found] == [
        ("telegram:home:saved", "7", ("chat:from-self",), True),
        ("telegram:home:dm:5000000000", "5000000000", (), True),
        ("telegram:home:group:55", "42", (), True),
        ("telegram:home:supergroup:77", "unknown", (UNVERIFIED,), False),
        ("telegram:home:channel:88", "88", (UNVERIFIED,), True),
    ]
    assert found[0].time == datetime(2024, 1, 1, tzinfo=UTC)
    for encoding in "utf-8-sig", "utf-16":
        assert read(export, encoding, work=9, home=7) == found
    assert read(json.dumps(export["chats"]["list"][3], sort_keys=True), home=7) == [found[2]]


def test_topics_entities_and_media(read):
    link = {"type": "text_link", "text": "this", "href": "https://a.b"}
    first, second, general = read(
        chat(
            "private_supergroup",
            77,
            said(2, type="service", action="topic_created"),
            said(3, reply_to_message_id=2, text=["see ", link], forwarded_from="Bo"),
            said(4, reply_to_message_id=3, text="", file="files/plan.pdf"),
            said(5),
        )
    )
    assert [each.place.thread_id for each in (first, second, general)] == ["2", "2", None]
    assert first.content == (Text("[forwarded from Bo]: see this (https://a.b)"),)
    assert second.content == (Attachment("document plan.pdf"),)


def test_an_old_export_has_other_ids_dates_and_escapes(read, caplog):
    def old(id):
        message = said(1, id + 2**32, text="BELL \\x")
        del message["date_unixtime"]
        return chat("personal_chat", id + 2**32, message)

    [found] = read(json.dumps(account(7, old(777000), old(42))).replace("BELL", r"\x07"))
    assert (found.place.channel_id, found.author.id) == ("telegram:default:dm:42", "42")
    assert found.content == (Text("\a \\x"),)
    assert found.time == datetime(2024, 1, 1, 3).astimezone()
    assert "no time zone" in caplog.text


def test_a_chat_is_refused_if_its_ids_may_be_another_accounts(read):
    dm, club = chat("personal_chat", 42, said(1), said(2)), chat("public_channel", 8, said(3))
    refused, kept = read(account(9, dm, club), home=7)
    assert ("another account" in refused.problem, kept.message_id) == (True, "3")
    [refused] = read(dm, home=7, work=9)
    assert "home, work" in refused.problem


def test_damage_is_named_and_the_rest_is_kept(read):
    export = chat("private_group", 55, said(1, date_unixtime="soon"), [], said(3), said(4))
    found = read(json.dumps(export)[:-9])
    assert [each.where if isinstance(each, BadRecord) else each.message_id for each in found] == [
        "message 1 (id 1) of the chat 'Club'",
        "message 2 of the chat 'Club'",
        "3",
        "after message 3 (id 3) of the chat 'Club'",
    ]
