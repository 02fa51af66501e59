"""Restarts, changes of model, and failures."""

import logging
import os
import sqlite3
from contextlib import closing

import anyio
import pytest

from host_core import Config, ConfigError, Host, PluginFailed
from host_core.testing import ScriptedModel
from mcpl_host_semantic import service

pytestmark = pytest.mark.slow


async def test_a_restart_resumes_where_indexing_was_stopped(agent, endpoint, monkeypatch):
    monkeypatch.setattr(service, "POLL_SECONDS", 0.01)
    texts = [f"n{number}" for number in range(100)]
    endpoint.hold_at("n90")
    await agent.start(batch_size=10)
    await agent.hears(*texts)
    await endpoint.until_holding()

    await agent.rig.stop()
    done, endpoint.embedded = endpoint.embedded, []
    endpoint.interfere = lambda texts: None
    await agent.start(batch_size=10)
    await agent.hits("kite")
    assert len(done) > 80
    assert [text for text in done + endpoint.embedded if text in texts] == texts
    assert "n90" in await agent.finds("n90")


@pytest.mark.parametrize("change", [{"salt": "another"}, {"width": 256}])
async def test_another_model_under_the_same_name_embeds_everything_again(agent, endpoint, change):
    await agent.start()
    await agent.hears("kite seen")
    assert await agent.finds("kite") == ["kite seen"]
    await agent.rig.stop()
    vars(endpoint).update(change)
    await agent.start()
    assert await agent.finds("kite") == ["kite seen"]
    assert endpoint.embedded.count("kite seen") == 2


async def test_a_new_address_costs_nothing_and_a_new_name_is_another_model(agent, endpoint):
    await agent.start()
    await agent.hears("kite seen")
    await agent.finds("kite")
    await agent.start(base_url=f"{endpoint.url}/moved")
    assert await agent.finds("kite") == ["kite seen"]
    assert endpoint.embedded.count("kite seen") == 1

    endpoint.hold_at("kite seen")
    await agent.start(model="another")
    await endpoint.until_holding()


async def test_a_model_swapped_while_the_host_runs(agent, endpoint):
    await agent.start()
    await agent.hears("kite seen")
    await agent.finds("kite")
    endpoint.width = 256
    assert "replaced" in (await agent.result(query="kite")).text
    assert await agent.finds("kite") == ["kite seen"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ((401, {"error": {"message": "bad key sk-sec***"}}), "401: check api_key"),
        ((400, {"error": {"message": "no such model for sk-secret"}}), "no such model"),
        ((503, "busy"), "503: Service Unavailable"),
        ((200, {"data": []}), "not one embedding for each text"),
        ((200, {"data": [{"embedding": [1, None]}]}), "not a usable vector"),
    ],
)
async def test_an_unavailable_model_spoils_nothing_else(agent, endpoint, caplog, answer, reason):
    caplog.set_level(logging.DEBUG)
    endpoint.interfere = lambda texts: answer
    await agent.start(api_key="sk-secret")
    await agent.hears("kite seen")
    result = await agent.result(query="kite")
    assert result.is_error and reason in result.text and "history--search" in result.text
    assert "kite seen" in (await agent.result("history--search", query="kite")).text
    assert reason in caplog.text and "sk-sec" not in caplog.text + result.text

    endpoint.interfere = lambda texts: None
    assert await agent.finds("kite") == ["kite seen"]
    assert (await agent.search("kite"))["index"]["lastError"] is None
    assert not agent.rig.events(PluginFailed)


async def test_an_endpoint_that_hangs_is_tried_again_unasked(agent, endpoint, monkeypatch):
    monkeypatch.setattr(service, "FIRST_RETRY_SECONDS", 0.01)
    endpoint.interfere = lambda texts: endpoint.hold()
    await agent.start(timeout_seconds=0.2)
    await agent.hears("kite seen")
    assert "did not answer" in (await agent.result(query="kite")).text
    endpoint.hold_at("kite seen")
    endpoint.holding.clear()
    while "kite seen" not in str(endpoint.requests):
        await endpoint.until_holding()
        endpoint.holding.clear()


async def test_a_search_does_not_wait_for_a_slow_index(agent, endpoint, monkeypatch):
    await agent.start()
    await agent.hears("kite seen")
    await agent.finds("kite")
    monkeypatch.setattr(service, "CATCH_UP_SECONDS", 0.01)
    endpoint.hold_at("slow")
    await agent.hears("slow kite")
    await agent.search("kite")
    await endpoint.until_holding()
    answer = await agent.search("kite", minScore=0.2)
    assert [hit["snippet"] for hit in answer["hits"]] == ["kite seen"]
    assert answer["index"]["behind"] > 0


@pytest.mark.parametrize("status", [400, 500])
async def test_a_rejected_text_is_left_out_and_its_neighbours_are_not(agent, endpoint, status):
    endpoint.interfere = lambda texts: "kite poison" in texts and (status, {})
    await agent.start()
    await agent.hears("kite", "kite poison", "kite seen")
    assert await agent.finds("kite") == ["kite", "kite seen"]
    assert (await agent.search("kite"))["index"]["rejectedPassages"] == 1


async def test_an_endpoint_that_begins_to_reject_everything_costs_no_text(agent, endpoint):
    await agent.start()
    await agent.finds("kite")
    endpoint.interfere = lambda texts: (400, {})
    await agent.hears("kite seen")
    assert (await agent.result(query="kite")).is_error
    endpoint.interfere = lambda texts: None
    assert await agent.finds("kite") == ["kite seen"]


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(script)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:4096].ljust(path.stat().st_size, b"x")),
        lambda path: run_sql(path, "PRAGMA user_version = 99; DELETE FROM entries"),
        lambda path: run_sql(path, "UPDATE vectors SET vector = x'00'"),
    ],
    ids=["foreign", "corrupt", "another format", "a bad vector"],
)
async def test_a_wrong_file_is_rebuilt(agent, spoil):
    await agent.start()
    await agent.hears("kite seen")
    await agent.finds("kite")
    await agent.rig.stop()
    spoil(agent.index_file)
    await agent.start()
    await agent.result(query="kite")  # This may be the search that comes upon the damage.
    assert await agent.finds("kite") == ["kite seen"]


async def test_the_index_of_another_history_is_not_trusted(agent):
    await agent.start()
    await agent.hears("kite old", *["filler"] * 20, "kite older")
    await agent.finds("kite")
    await agent.rig.stop()
    async for file in anyio.Path(agent.rig.folder, "data").glob("*.*"):
        await file.unlink()
    await agent.start()
    await agent.hears("kite new")
    assert await agent.finds("kite") == ["kite new"]


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"base_url": "http://127.0.0.1/v1"}, "needs a model"),
        ({"base_url": "127.0.0.1", "model": "m"}, "base_url"),
        ({"base_url": "http://me:hunter2@127.0.0.1", "model": "m"}, "base_url"),
        ({"base_url": "http://127.0.0.1", "model": "m", "api_key": "hunter2\nx"}, "api_key"),
        ({"api_key": "hunter2"}, "api_key"),
        ({"folder": "here", "model": "m"}, "folder"),
        ({"batch_size": 0}, "batch_size"),
    ],
)
def test_wrong_settings_stop_start_up(tmp_path, settings, named):
    tables = {"model": {"provider": "scripted", "name": "m"}, "plugins": {"semantic": settings}}
    with pytest.raises(ConfigError, match=f"plugins.semantic.*{named}") as raised:
        Host(Config.from_mapping(tables, tmp_path), plugins=["semantic", ScriptedModel()])
    assert "hunter2" not in str(raised.value)


def modes(agent):
    return {file.name: file.stat().st_mode & 0o777 for file in agent.index_file.parent.iterdir()}


PRIVATE_FILES = {f"index.sqlite3{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}


@pytest.mark.parametrize("umask", [0o000, 0o022, 0o277], ids=oct)
async def test_only_the_owner_can_read_the_index_whatever_the_umask(agent, umask):
    await agent.start()
    await agent.hits("kite")
    await agent.rig.stop()
    agent.index_file.unlink()
    before = os.umask(umask)
    try:
        await agent.start()
        await agent.hears("kite seen")
        assert await agent.finds("kite") == ["kite seen"]
    finally:
        os.umask(before)
    assert modes(agent) == PRIVATE_FILES


async def test_an_index_that_others_could_read_is_made_private(agent):
    await agent.start()
    await agent.hears("kite seen")
    await agent.hits("kite")
    # This connection keeps the -wal and -shm files in place, as a crash would.
    with closing(sqlite3.connect(agent.index_file)) as other:
        other.execute("SELECT * FROM progress").fetchall()
        await agent.rig.stop()
        for name in PRIVATE_FILES:
            agent.index_file.with_name(name).chmod(0o644)
        await agent.start()
        assert await agent.finds("kite") == ["kite seen"]
        assert modes(agent) == PRIVATE_FILES
