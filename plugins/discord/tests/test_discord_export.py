"""DiscordChatExporter's files give the messages that the live server would have."""

import json

from host_core import Attachment, Author, BadRecord, Channel, Privacy, ServerInfo, Text
from mcpl_host_discord import mcpl_import_formats

[FORMAT] = mcpl_import_formats()
GENERAL = Channel(server_id="d", id="discord:1:20", label="#general (Club)")
ANN = {"id": "40", "name": "ann", "nickname": "Änn", "isBot": False}


def said(id, content="hi", **more):
    fields = {"type": "Default", "timestamp": "2024-01-01T02:00:00.1234567+02:00", "author": ANN}
    return {"id": str(id), **fields, "content": content, **more}


def export(id, type, *messages, guild="1", parent="9"):
    channel = {"id": str(id), "type": type, "categoryId": parent, "name": "talk"}
    whole = {"guild": {"id": guild, "name": "Club"}, "channel": channel, "messages": messages}
    return json.dumps(whole, ensure_ascii=False, indent=2)


def read(path):
    assert FORMAT.recognises(path)
    return list(FORMAT.read(path, ServerInfo(id="d", channels={GENERAL.id: GENERAL})))


def test_a_folder_gives_each_channel_its_live_id_and_its_privacy(tmp_path):
    files = {
        "a.json": export(20, "GuildTextChat", said(1)),
        "a.json_Files/upload.json": export(20, "GuildTextChat", said(2)),
        "b.json": export(21, "GuildTextChat", said(3)),
        "c/d.json": export(22, "GuildPublicThread", said(4), parent="20"),
        "c/e.json": export(23, "GuildPrivateThread", said(5), parent=None),
        "f.json": export(24, "DirectTextChat", said(6), guild="0"),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text, "utf-8")
    assert [(m.message_id, m.place.channel_id, m.privacy) for m in read(tmp_path)] == [
        ("1", "discord:1:20", Privacy(is_private=False)),
        ("3", "discord:1:21", Privacy(is_private=None)),
        ("4", "discord:1:22", Privacy(is_private=False, parent_id="discord:1:20")),
        ("5", "discord:1:23", Privacy(is_private=True, parent_prefix="discord:1:")),
        ("6", "discord:dm:24", Privacy(is_private=True)),
    ]


def test_text_is_readable_in_any_encoding(tmp_path):
    raw = said(1, "<@40> <:wave:5>", mentions=[ANN], attachments=[{"fileName": "a.pdf"}])
    embed = said(175928847299117063, "", embeds=[{"title": "Passed"}], timestamp="2016-04-30")
    text = export(20, "GuildTextChat", raw, said(2, type="GuildMemberJoin"), embed)
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        (file := tmp_path / "talk.json").write_text(text, encoding, newline="\r\n")
        first, second = read(file)
        assert first.content == (Text("@Änn :wave:"), Attachment("a.pdf"))
        assert (first.author, first.label) == (Author("40", "ann"), GENERAL.label)
        assert first.time.timestamp() == 1704067200.123456
        assert (second.content, second.time.timestamp()) == ((Text("Passed"),), 1462015105.796)


def test_damage_is_named_and_the_rest_is_kept(tmp_path):
    text = export(20, "GuildTextChat", said(1, author=None), said(2), said(3, "HERE"))
    (tmp_path / "a.json").write_text(text.replace('"HERE"', "?"), "utf-8")
    (tmp_path / "b.json").write_text("{}")
    (tmp_path / "c.json").write_text(export(21, "GuildTextChat", said(4))[:-3], "utf-8")
    assert [m.where if isinstance(m, BadRecord) else m.message_id for m in read(tmp_path)] == [
        *("a.json, message 1 (id 1)", "2", "a.json, after message 2 (id 2)"),
        *("b.json", "4", "c.json, after message 1 (id 4)"),
    ]
