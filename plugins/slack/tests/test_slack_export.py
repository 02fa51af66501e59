"""A workspace export gives the messages that the live server would have."""

import json
import unicodedata
import zipfile

import pytest

from host_core import Attachment, Author, BadRecord, Channel, ServerInfo, Text
from mcpl_host_slack import SlackPlugin

[FORMAT] = SlackPlugin().mcpl_import_formats()


def said(ts, text="hi", **more):
    return {"type": "message", "user": "U1", "ts": ts, "text": text, **more}


EXPORT = {
    "users.json": [{"id": "U1", "name": "ann", "profile": {"display_name": "Änn"}}],
    "channels.json": [{"id": "C1", "name": "café"}],
    "groups.json": [{"id": "C2", "name": "board"}],
    "mpims.json": [{"id": "G3", "name": "mpdm-ann--bo-1"}],
    "dms.json": [{"id": "D4", "members": ["U1", "U2"]}],
    "D4/2024-01-01.json": [said("1700000001.1", "", files=[{"name": "plan.pdf"}])],
    "board/2024-01-01.json": [said("1700000002.1", user=None, bot_id="B1", username="CI")],
    "café/2024-01-01.json": [
        said("1700000003.1", subtype="channel_join"),
        said(
            "1700000003.2",
            "<@U1> <!here> <#C1|café> <https://a.b|a> &amp;lt; &lt;",
            thread_ts="1700000003.2",
        ),
        said("1704067200.000100", thread_ts="1700000003.2"),
    ],
    "mpdm-ann--bo-1/2024-01-01.json": [said("1700000004.1")],
}


def save(folder, encoding="utf-8"):
    for name, records in EXPORT.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(records, ensure_ascii=False), encoding)
    return folder


def read(path, *channels):
    assert FORMAT.recognises(path)
    return list(FORMAT.read(path, ServerInfo(id="s", channels={c.id: c for c in channels})))


def test_messages_have_their_live_ids_and_their_privacy(tmp_path):
    dm, bot, parent, reply, _ = found = read(save(tmp_path))
    assert [
        (m.place.channel_id, m.place.thread_id, m.message_id, m.label, m.privacy.is_private)
        for m in found
    ] == [
        ("slack:D4", None, "1700000001.1", "DM: @Änn, @U2", True),
        ("slack:C2", None, "1700000002.1", "#board", True),
        ("slack:C1", None, "1700000003.2", "#café", False),
        ("slack:C1", "1700000003.2", "1704067200.000100", "#café", False),
        ("slack:G3", None, "1700000004.1", "Group DM: mpdm-ann--bo-1", True),
    ]
    assert (dm.author, dm.content) == (Author("U1", "Änn"), (Attachment("plan.pdf"),))
    assert (bot.author, bot.tags) == (Author("B1", "CI"), ("chat:from-bot",))
    assert parent.content == (Text("@Änn (uid:U1) @here #café a (https://a.b) &lt; <"),)
    assert reply.time.isoformat() == "2024-01-01T00:00:00.000100+00:00"


def test_a_channel_that_has_become_private_stays_private(tmp_path):
    now = Channel(server_id="s", id="slack:C1", metadata={"kind": "private_channel"})
    assert all(each.privacy.is_private for each in read(save(tmp_path), now))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_zip_made_on_a_mac_gives_the_same_in_any_encoding(tmp_path, encoding):
    with zipfile.ZipFile(path := tmp_path / "export.zip", "w") as archive:
        for name, records in EXPORT.items():
            text = json.dumps(records, ensure_ascii=False, indent=1).replace("\n", "\r\n")
            archive.writestr(unicodedata.normalize("NFD", f"Club/{name}"), text.encode(encoding))
            archive.writestr(f"__MACOSX/Club/._{name}", b"\0\5")
    assert read(path) == read(save(tmp_path))


def test_escaped_emoji_survive_and_half_of_one_stops_nothing(tmp_path):
    texts = ["\U0001f600" * 5000, "a\ude00 \\ud83d"]
    records = [said(f"1700000002.{n}", text) for n, text in enumerate(texts)]
    (save(tmp_path) / "board/2024-01-01.json").write_text(json.dumps(records))
    assert [m.content[0].text for m in read(tmp_path)[1:3]] == [texts[0], "a\ufffd \\ud83d"]


def test_damage_is_named_and_the_rest_is_kept(tmp_path):
    records = [
        said("x"),
        7,
        said("1700000002.2", "caf\xe9"),
        said("1700000002.3"),
        said("1700000002.4"),
    ]
    day = save(tmp_path) / "board/2024-01-01.json"
    day.write_text(json.dumps(records, ensure_ascii=False)[:-9], "cp1252")
    (tmp_path / "dms.json").unlink()
    found = read(tmp_path)
    assert [each.where for each in found if isinstance(each, BadRecord)] == [
        "D4/",
        "board/2024-01-01.json, message 1 (ts x)",
        "board/2024-01-01.json, message 2",
        "board/2024-01-01.json, message 3 (ts 1700000002.2)",
        "board/2024-01-01.json, after message 4",
    ]
    kept = [each.message_id for each in found if not isinstance(each, BadRecord)]
    assert kept == ["1700000002.3", "1700000003.2", "1704067200.000100", "1700000004.1"]
    assert not FORMAT.recognises(day)
