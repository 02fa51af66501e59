"""Recall, imports and forgetting."""

import json
from datetime import UTC, datetime, timedelta

import anyio

from host_core import Author, Destination, PastMessage, Place, Text
from mcpl_host_semantic import indexer, service
from mcpl_host_semantic.vectors import pack

SECRET = "kite zanzibar"


def past(number, text, author="Bo"):
    """The higher its number, the older it is."""
    return PastMessage(
        place=Place(Destination("chat", "a")),
        time=datetime(2020, 1, 1, tzinfo=UTC) - timedelta(days=number),
        content=[Text(text)],
        message_id=f"past-{number}",
        author=Author(f"id-{author}", author),
    )


async def recalls(agent, query, **arguments):
    result = await agent.result("history--recall", query=query, **arguments)
    assert not result.is_error, result.text
    return [match["snippet"] for match in json.loads(result.text)["matches"]]


def traces(agent, endpoint, text=SECRET):
    """The files that hold the secret word, or the vector of a text."""
    needles = b"zanzibar", pack(endpoint.vector(text))
    files = (file for file in (agent.rig.folder / "data").rglob("*") if file.is_file())
    return [file.name for file in files if any(map(file.read_bytes().__contains__, needles))]


async def test_recall_ranks_by_meaning_within_its_scope_and_without_deleted_messages(
    agent, endpoint
):
    by_words = endpoint.vector
    endpoint.vector = lambda text: by_words(text.replace("hound", "dog"))
    await agent.start()
    await agent.rig.host.control.import_messages([past(n, "dog") for n in range(120)])
    await agent.rig.host.control.import_messages([past(200, "my dog is old", "Cy")])
    await agent.hits("dog")
    assert await recalls(agent, "hound", author="CY") == ["my dog is old"]
    assert await recalls(agent, "hound", to="2019-07-01") == ["my dog is old"]

    await agent.chat.hear("a", "deleted", messageId="past-200", tags=["chat:deleted"])
    assert await agent.finds("my old") == []
    assert await recalls(agent, "hound", author="Cy") == []


async def test_a_live_message_is_indexed_ahead_of_an_import(agent, endpoint, monkeypatch):
    monkeypatch.setattr(indexer, "FAR_BEHIND", 10)
    monkeypatch.setattr(indexer, "LATEST_ENTRIES", 10)
    monkeypatch.setattr(service, "CATCH_UP_SECONDS", 0.01)
    monkeypatch.setattr(service, "POLL_SECONDS", 600)
    endpoint.hold_at("n30")
    await agent.start()
    await agent.rig.host.control.import_messages([past(n, f"n{n}") for n in range(100)])
    await agent.hears("kite seen")
    await recalls(agent, "anything")  # This wakes the indexer.
    await endpoint.until_holding()
    assert (await agent.search("kite"))["hits"][0]["snippet"] == "kite seen"


async def test_a_forgotten_message_leaves_the_files_and_a_held_batch(agent, endpoint):
    await agent.start()
    await agent.rig.host.control.import_messages([past(1, SECRET), past(2, "kite seen", "Cy")])
    await agent.hits("kite")
    assert "index.sqlite3-wal" in traces(agent, endpoint)
    endpoint.hold_at("zanzibar again")
    await agent.rig.host.control.import_messages(
        [past(3, "zanzibar again"), past(4, "kite up", "Cy")]
    )
    await recalls(agent, "anything")
    await endpoint.until_holding()

    report = await agent.rig.host.control.forget(server_id="chat", author_id="id-Bo")
    assert not report.unfinished and traces(agent, endpoint) == []
    endpoint.released.set()
    assert set(await agent.finds("kite")) == {"kite seen", "kite up"}
    assert traces(agent, endpoint, "zanzibar again") == []


async def test_forgetting_needs_no_host_and_a_summary_comes_back(agent, endpoint):
    small = {"model": {"context_tokens": 12_000, "max_output_tokens": 500}}
    agent.rig.model.summary = "we talked about zanzibar"
    await agent.start(tables=small)
    await agent.chat.hear("a", SECRET, messageId="gone")
    while not await agent.finds("talked", kinds="summaries"):
        await agent.hears(*["lorem " * 500] * 4)
    await agent.rig.stop()

    endpoint.requests.clear()
    report = await agent.rig.host.control.forget(server_id="chat", message_ids=["gone"])
    assert report.summaries and not report.unfinished and not endpoint.requests
    assert traces(agent, endpoint) == traces(agent, endpoint, agent.rig.model.summary) == []

    agent.rig.model.summary = "we talked about a heron"
    await agent.start(tables=small)
    with anyio.fail_after(10):
        while not await agent.finds("heron", kinds="summaries"):
            pass

    # A file in another format cannot be read, so all of it goes.
    await agent.rig.stop()
    agent.index_file.write_text(SECRET * 100)
    await agent.rig.host.control.forget(server_id="chat", channel_id="a")
    assert not list(agent.index_file.parent.iterdir())
