"""The commands `history import`, `history recall` and `forget`."""

import json

import pytest
from anyio.to_thread import run_sync as beside
from click.testing import CliRunner

from host_core.cli import main
from support import BO, overhear

pytestmark = pytest.mark.usefixtures("configured")

LINE = {"serverId": "chat", "channelId": "a", "messageId": "1", "author": "Bo", "authorId": "bo"}
LINE |= {"timestamp": "2019-05-04T10:00:00Z", "text": "the café's quince fair"}


@pytest.fixture
def configured(tmp_path):
    (tmp_path / "mcpl-host.toml").write_text("plugins.enable = []\n[servers.chat]")


def lines(*changes):
    return "".join(json.dumps(LINE | each, ensure_ascii=False) + "\n" for each in changes)


def stored(report):
    return [(each["timestamp"], each["content"]) for each in report("history", "show")]


@pytest.mark.parametrize(
    ("encoding", "line_end", "timestamp"),
    [
        ("utf-8", "\n", "2019-05-04T12:00:00+02:00"),
        ("utf-8-sig", "\r\n", "2019-05-04 10:00"),
        ("utf-16", "\r\n\r\n", 1556964000),
        ("utf-16-be", "\r", "1556964000000"),
        ("utf-8", "\n", "Sat, 04 May 2019 10:00:00 GMT"),
        ("utf-8", "\n", "2019/05/04 10:00:00 UTC"),
        ("utf-8", "\n", "Sat, 04 May 2019 12:00:00 +02:00"),
        ("utf-8", "\n", "Sat May 04 2019 12:00:00 GMT+0200 (CEST)"),
    ],
)
def test_a_file_gives_the_same_however_it_was_saved(
    tmp_path, report, encoding, line_end, timestamp
):
    text = lines({"timestamp": timestamp}, {"timestamp": timestamp, "messageId": 2})
    (tmp_path / "old").write_bytes(text.replace("\n", line_end).encode(encoding))
    assert report("history", "import", "old") == {"added": 2, "known": 0, "bad": 0}
    assert stored(report) == [("2019-05-04T10:00:00.000Z", LINE["text"])] * 2


def test_a_time_that_could_be_misread_is_refused(tmp_path, command):
    times = "May 4, 2019 10:00 PM", "4 May 2019 10:00 CEST", "201905041000", f"4 May {10**14} 10:00"
    (tmp_path / "old").write_text(lines(*({"timestamp": each} for each in times)))
    assert command("history", "import", "old").stderr.count("is not a time") == len(times)


def test_an_author_with_no_id_is_forgotten_by_name(tmp_path, command, report):
    (tmp_path / "old").write_text(lines({"authorId": None}))
    report("history", "import", "old")
    assert "No message" in command("forget", "--server", "chat", "--author", "bo", "--yes").stdout
    assert command("forget", "--server", "chat", "--author", "Bo", "--yes").exit_code == 0
    assert stored(report) == []


async def test_an_export_does_not_bring_back_the_agents_forgotten_words(rig, chat, command):
    await rig.start(chat)
    await rig.turn(chat, "a", "A xylophone")
    (rig.folder / "old").write_text((await beside(command, "history", "export")).stdout)
    done = await beside(command, "forget", "m1", "m3", "--yes", "--json")
    assert json.loads(done.stdout)["places"][0]["channel_id"] == "a"
    assert "added: 0" in (await beside(command, "history", "import", "old")).stdout


def test_a_bad_line_is_named_and_the_rest_are_kept(tmp_path, command, report):
    bad = lines(
        {"timestamp": "04/05/2019"}, {"channelId": None}, {"text": 5}, {"timestamp": "0001-01-01"}
    )
    text = (
        (bad + '{"cut": \n"\x1b[2J"\n').encode()
        + lines({"messageId": 2}).encode("cp1252")
        + lines({}).encode()
    )
    (tmp_path / "old").write_bytes(text)
    done = command("history", "import", "old")
    causes = [
        "not a time",
        "channelId is missing",
        "must be a string",
        "year 1",
        "JSON",
        "JSON",
        "UTF-8",
    ]
    assert [
        (line.split(":")[0], cause in line)
        for line, cause in zip(done.stderr.splitlines(), causes, strict=True)
    ] == [(f"line {n}", True) for n in range(1, 8)]
    assert (done.exit_code, len(stored(report))) == (1, 1)
    command("history", "import", "old", "--encoding", "cp1252")
    assert [text for _, text in stored(report)] == [LINE["text"]] * 2


@pytest.mark.parametrize("form", [(), ("--json",)])
async def test_our_own_export_adds_nothing_to_its_store_and_the_talk_to_another(
    rig, chat, command, report, form
):
    await rig.start(chat)
    await rig.turn(chat, "a", "An answer", text="A question", threadId="t")
    await overhear(chat, "a", "👍", messageId="m1")
    await chat.hear("a", "👍", messageId="m1", tags=["chat:reaction"])
    (rig.folder / "old").write_text((await beside(command, "history", "export", *form)).stdout)
    before = await beside(report, "history", "show")
    assert (await beside(report, "history", "import", "old"))["added"] == 0
    (rig.folder / "new").write_text(lines({}))
    assert (await beside(report, "history", "import", "new"))["added"] == 1
    await rig.stop()
    (rig.folder / "data").rename(rig.folder / "former")
    assert report("history", "import", "old")["added"] == len(before) == 3
    keys = "timestamp", "author", "threadId", "content"
    assert [[m.get(k) for k in keys] for m in await beside(report, "history", "show")] == [
        [m.get(k) for k in keys] for m in before
    ]


def test_recall_works_with_no_host(tmp_path, command, report):
    (tmp_path / "old").write_text(lines({}, {"messageId": 2, "text": "hello", "channelId": "b"}))
    report("history", "import", "old")
    assert [m["snippet"] for m in report("history", "recall", "When were the fairs?")] == [
        LINE["text"]
    ]
    assert command("history", "recall", "fair").stderr == ""


async def test_forget_shows_what_it_will_erase_and_asks(rig, chat, command):
    await rig.start(chat)
    await overhear(chat, "a", "\x1b[2J xylophone", **BO)
    await rig.stop()
    arguments = ["forget", "--server", "chat", "--channel", "#a", "--author", "bo"]
    for answer in "", "n\n":
        done = CliRunner().invoke(main, arguments, input=answer)
        assert (done.exit_code, "xylophone" in done.output, "\x1b" in done.output) == (
            1,
            True,
            False,
        )
    assert CliRunner().invoke(main, arguments, input="y\n").exit_code == 0
    assert "xylophone" not in (await beside(command, "history", "export")).output
    for wrong, status, error in (
        (["m99"], 1, "Error: there is no message"),
        (["--author", "bo"], 2, "Give a server"),
        (["--server", "chta", "--author", "bo"], 1, "did you mean 'chat'"),
        (["--server", "chat", "--channel", "#nowhere"], 2, "--channel"),
    ):
        done = command("forget", *wrong, "--yes")
        assert (done.exit_code, error in done.output) == (status, True), done.output


def test_a_file_of_another_kind_is_refused_without_an_error_for_each_line(tmp_path, command):
    (tmp_path / "result.json").write_text(json.dumps({"messages": [LINE] * 100}, indent=1))
    done = command("history", "import", "result.json")
    assert (done.exit_code, "platform's plugin" in done.stderr, done.stderr.count("\n")) == (
        1,
        True,
        20,
    )
