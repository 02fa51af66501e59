"""`mcpl-host history`."""

import json
import subprocess

import pytest

from host_core.testing import call, reply
from support import overhear

pytestmark = pytest.mark.slow

ESCAPES = "tea \x1b[2J\x9b[bold] é"


@pytest.fixture
async def running(rig, chat, mcpl_host):
    """The command's folder is the rig's, so both have the same store."""
    await rig.start(chat)
    await overhear(chat, "b", ESCAPES)
    await rig.turn(chat, "a", reply(call("chat--read")), "Tea is at four.", text="When is tea?")
    return mcpl_host


def listed(done, key):
    assert done.returncode == 0, done.stderr
    return [row[key] for row in json.loads(done.stdout)]


async def test_search_works_beside_a_running_host(running):
    def search(*arguments):
        return listed(running("history", "search", "--json", *arguments), "snippet")

    assert search("TEA") == ["Tea is at four.", "When is tea?", ESCAPES]
    assert search("tea", "--channel", "#a", "--author", "ann") == ["When is tea?"]
    assert search("^t", "--regex", "--case-sensitive") == [ESCAPES]
    assert "There are more" in running("history", "search", "tea", "--limit", "1").stderr


async def test_show_gives_the_latest_or_one_in_full(running):
    latest = running("history", "show", "--json", "--limit", "2")
    assert listed(latest, "content") == ["[tool_result: chat--read]", "Tea is at four."]
    shown = running("history", "show", listed(latest, "id")[0]).stdout
    assert "When is tea?" in shown
    assert shown.endswith("in full:\ncontents\n")


async def test_export_has_every_message_whole(running):
    records = [json.loads(line) for line in running("history", "export").stdout.splitlines()]
    assert [r["kind"] for r in records] == ["heard", "heard", "notice", "said", "result", "said"]
    assert (records[0]["blocks"][0]["text"], records[0]["authorId"]) == (ESCAPES, "ann")
    assert records[4]["blocks"][0]["content"] == [{"text": "contents", "type": "text"}]
    assert records[5]["entries"][0]["channelId"] == "a"
    assert listed(running("history", "export", "--json", "--channel", "b"), "id") == ["m1"]


@pytest.mark.parametrize("words", [["search", "tea"], ["show", "m1"], ["export"]])
async def test_no_text_steers_the_terminal(running, words):
    shown = running("history", *words).stdout
    assert "[bold] é" in shown
    assert not {"\x1b", "\x9b"} & set(shown)


async def test_a_reader_that_stops_early_causes_no_traceback(running, chat):
    await overhear(chat, "b", *["x" * 1000] * 500)
    pipeline = f"'{running.program}' history export | head -1"
    done = subprocess.run(pipeline, shell=True, cwd=running.folder, capture_output=True, text=True)
    assert (json.loads(done.stdout)["id"], done.stderr) == ("m1", "")


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["search", "x", "--to", "soon"], "--to must be"),
        (["search", "x", "--channel", "#nope"], "--channel: no channel"),
        (["search", "(", "--regex"], "query is not a valid regex"),
        (["show", "m99"], "no message 'm99'"),
    ],
)
async def test_a_wrong_argument_is_wrong_usage(running, words, named):
    done = running("history", *words)
    assert (done.returncode, named in done.stderr) == (2, True)


def test_before_anything_is_stored_there_is_nothing_and_no_folder_is_made(mcpl_host):
    assert listed(mcpl_host("history", "search", "x", "--json"), "id") == []
    assert listed(mcpl_host("history", "export", "--json"), "id") == []
    assert not (mcpl_host.folder / "data").exists()
