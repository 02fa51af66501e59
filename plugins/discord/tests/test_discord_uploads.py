"""Only files in the operator's folders reach the server."""

import pytest

from host_core.testing import call, reply


@pytest.fixture
def out(tmp_path):
    """The allowed folder, with links that lead in and out of it."""
    (out := tmp_path / "out").mkdir()
    (out / "a" / "b").mkdir(parents=True)
    (tmp_path / "outside").mkdir()
    for name in "out/plot.png", "out/a/plot.png", "out/\udc80", "outside/key", "plot.png":
        (tmp_path / name).touch()
    links = {
        "out/latest": "out/plot.png",
        "out/key": "outside/key",
        "out/door": "outside",
        "out/deep": "out/a/b",
        "out/loop": "out/loop",
        "shortcut": "out",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(tmp_path / target)
    return out


async def start(discord, *folders):
    await discord.start(settings={"discord": {"upload_folders": list(folders)}})


async def send(discord, files, tool="send_message"):
    """Returns what the model is told."""
    upload = call(f"d--{tool}", channelId="#general", userId="ann", files=files)
    await discord.rig.turn(discord, discord.general, reply("Here it is.", upload))
    return discord.rig.model.results()[-1].text


async def test_by_default_nothing_is_uploaded_and_both_are_told_why(discord, out, caplog):
    discord.tools["a_later_tool"] = "ok"
    await discord.start()
    for tool in "send_message", "reply_message", "send_dm", "a_later_tool":
        told = await send(discord, [{"path": str(out / "plot.png")}], tool)
        assert "until the operator lists a folder under `upload_folders`" in told
    assert discord.sent("tools/call") == []
    assert "d: refused send_dm" in caplog.text and "[plugins.discord]" in caplog.text


@pytest.mark.parametrize("files", [None, []])
async def test_a_send_with_no_files_needs_no_folder(discord, files):
    await discord.start()
    await send(discord, files)
    assert len(discord.calls("send_message")) == 1


@pytest.mark.parametrize("folder", ["out", "shortcut"])
async def test_files_in_a_listed_folder_go_and_hold_no_prose(discord, out, tmp_path, folder):
    await start(discord, "missing", folder)
    paths = out / "plot.png", out / "latest", tmp_path / folder / "a" / "plot.png"
    await send(discord, files := [{"path": str(path)} for path in paths])
    assert [each["files"] for each in discord.calls("send_message")] == [files]
    assert discord.posts == [(discord.general, "Here it is.")]


async def test_any_other_path_refuses_the_whole_call(discord, out, monkeypatch):
    await start(discord, "out")
    monkeypatch.chdir(out)
    inside = "key", "door/key", "loop", "a", "missing", "plot.png\0", "\udc80", "x" * 5000
    paths = [f"{out}/{name}" for name in (*inside, "../plot.png", "deep/../plot.png")]
    paths += [f"{out}side/key", f"{out.parent}/shortcut/plot.png", "plot.png", "~/plot.png", ""]
    uploads = [
        call("d--send_message", files=[{"path": f"{out}/plot.png"}, {"path": path}])
        for path in paths
    ]
    await discord.rig.turn(discord, discord.general, reply(*uploads))
    told = [f"only from {out} (" in result.text for result in discord.rig.model.results()]
    assert told == [True] * len(paths)
    assert discord.sent("tools/call") == []


async def test_malformed_files_are_refused(discord, out):
    await start(discord, "out")
    path = str(out / "plot.png")
    for files in path, {"path": path}, [path], [None], [{}], [{"path": [path]}], 1:
        assert "`files` must be a list" in await send(discord, files)
    assert discord.sent("tools/call") == []
