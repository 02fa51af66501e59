"""What a scraper and a health check get from a real host."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import anyio
import pytest
from attrs import evolve
from prometheus_client.parser import text_string_to_metric_families

from host_core import ConfigError, ModelError, TroubleBegan, TurnEnded, TurnStarted, Usage
from host_core.testing import Rig, StandInServer, call, channel, reply

README = (Path(__file__).parents[1] / "README.md").read_text()


class Agent:
    """A host with the plugin, on a free port."""

    def __init__(self, rig):
        self.rig = rig
        rooms = [channel("hall"), channel("dm-4711"), channel("news", direction="inbound")]
        self.chat = StandInServer("chat", rooms, tools={"wipe": "done"})
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]

    async def start(self, **tables):
        settings = {"metrics": {"port": self.port}}
        await self.rig.start(self.chat, plugins=["metrics"], settings=settings, **tables)

    async def connect(self):
        with anyio.fail_after(10):
            while True:  # The service starts beside the host, and has no event that says when.
                try:
                    return await anyio.connect_tcp("127.0.0.1", self.port)
                except OSError:
                    await anyio.sleep(0.005)

    async def get(self, path, method="GET"):
        """Returns the status and the body of the answer."""
        async with await self.connect() as stream:
            await stream.send(f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
            head, body = b"".join([each async for each in stream]).decode().split("\r\n\r\n", 1)
        return int(head.split()[1]), body

    async def scrape(self):
        """Returns each sample's value, by its short name followed by its labels' values."""
        status, body = await self.get("/metrics")
        assert status == 200
        return {
            " ".join([each.name.removeprefix("mcpl_host_"), *each.labels.values()]): each.value
            for family in text_string_to_metric_families(body)
            for each in family.samples
        }

    async def shows(self, expected):
        found = await self.scrape()
        assert {name: found.get(name) for name in expected} == expected


@pytest.fixture
def agent(mcpl_rig):
    return Agent(mcpl_rig)


async def test_turns_tokens_posts_and_drafts_are_counted_once(agent):
    await agent.start()
    usage = Usage(input_tokens=100, output_tokens=7, cache_read_tokens=60, cache_write_tokens=10)
    await agent.rig.turn(agent.chat, "hall", evolve(reply("Hello."), usage=usage))
    await agent.shows(
        {
            "tokens_total input scripted/scripted": 30,
            "tokens_total cache_read scripted/scripted": 60,
            "tokens_total cache_write scripted/scripted": 10,
            "tokens_total output scripted/scripted": 7,
        }
    )
    await agent.rig.turn(agent.chat, "news", "This channel takes no posts.")
    expected = {
        "messages_total": 2,
        "turns_total completed": 2,
        "turns_total failed": 0,
        "turn_duration_seconds_count": 2,
        "turn_wait_seconds_count": 2,
        "posts_total delivered": 1,
        "drafts_total": 1,
        "open_drafts": 1,
        "server_connected chat": 1,
        "healthy": 1,
        "event_gaps_total": 0,
    }
    async with anyio.create_task_group() as scrapers:
        for _ in range(3):
            scrapers.start_soon(agent.shows, expected)


async def test_failed_and_cancelled_turns_and_an_unconfirmed_post(agent):
    await agent.start(agent={"max_rounds": 1})
    await agent.rig.turn(agent.chat, "hall", reply(call("chat--wipe")))
    agent.rig.model.will(anyio.sleep_forever)
    await agent.chat.hear("hall", "Write an epic.")
    await agent.rig.until(lambda: len(agent.rig.events(TurnStarted)) == 2)
    await agent.shows({"open_turns": 1})
    await agent.rig.host.control.cancel()
    agent.chat.on["channels/publish"] = lambda _: {"delivered": False}
    await agent.rig.host.speak("hall", "Sorry.")
    await agent.shows(
        {
            "turns_total failed": 1,
            "turns_total cancelled": 1,
            "open_turns": 0,
            "posts_total unconfirmed": 1,
        }
    )


async def test_what_a_send_tool_posts_is_counted(agent):
    agent.chat.tools["send"] = "sent"
    await agent.start(send_tools=[{"name": "send", "words": ["text"], "silences": True}])
    twice = [reply(call("chat--send", text="Hello.")) for _ in range(2)]
    await agent.rig.turn(agent.chat, "hall", *twice)
    await agent.shows({"posts_total delivered": 1, "posts_total repeated": 1})


async def test_a_pause_shows_what_waits_and_is_healthy(agent):
    await agent.start()
    await agent.rig.host.control.pause()
    await agent.chat.hear("hall", "one")
    agent.rig.advance_clock(600)
    await agent.chat.hear("dm-4711", "two")
    found = await agent.scrape()
    assert (found["paused"], found["waiting_messages"]) == (1, 2)
    assert 600 <= found["oldest_waiting_seconds"] < 660
    assert await agent.get("/health") == (200, "ok\n")
    await agent.rig.host.control.resume()
    await agent.rig.settle()
    await agent.shows({"paused": 0, "waiting_messages": 0, "oldest_waiting_seconds": 0})


async def test_approvals_are_counted_and_no_person_message_or_channel_is_shown(agent):
    await agent.start(permissions=[{"tools": "chat--wipe", "action": "ask"}])
    author = {"id": "user-4711", "name": "Malvolio"}
    wipe = reply(call("chat--wipe", what="swordfish"))
    await agent.rig.turn(agent.chat, "dm-4711", wipe, "Asked.", text="swordfish", author=author)
    await agent.shows({"pending_approvals": 1, "approvals_total pending": 1})
    [request] = await agent.rig.host.control.approvals()
    await agent.rig.host.control.deny(request.id)
    await agent.shows({"pending_approvals": 0, "approvals_total denied": 1})
    _, body = await agent.get("/metrics")
    assert not re.search(f"-4711|Malvolio|swordfish|{request.id}", body)

    # By now every metric has a sample, so the README can be compared with them.
    served = set(re.findall(r"# TYPE (mcpl_host_\w+)(?<!_created) ", body))
    assert served == set(re.findall(r"(?m)^\| `(mcpl_host_\w+)`", README))
    assert set(re.findall(r"mcpl_host_\w+", README)) == served


async def test_a_trouble_fails_the_health_check_which_names_only_its_kind(agent):
    await agent.start()
    agent.chat.on["initialize"] = lambda _: anyio.sleep_forever()
    agent.rig.model.will(*[ModelError("the key hunter2 is wrong")] * 9)
    agent.rig.model.probe = ModelError("the key hunter2 is wrong")
    await agent.chat.hear("hall", "Anyone there?")
    await agent.rig.until(lambda: agent.rig.events(TurnEnded))
    agent.chat.disconnect()
    await agent.rig.until(lambda: len(agent.rig.events(TroubleBegan)) == 2)
    assert await agent.get("/health") == (503, "trouble: model, server\n")
    await agent.shows(
        {
            "healthy": 0,
            "troubles model": 1,
            "troubles server": 1,
            "troubles store": 0,
            "server_connected chat": 0,
            "turns_total failed": 0,  # The turn is only paused.
        }
    )


async def test_a_gap_is_counted_and_counting_goes_on(agent, monkeypatch):
    monkeypatch.setattr("mcpl_host_metrics.metrics.BATCH_SECONDS", 60)
    await agent.start()
    await agent.shows({"event_gaps_total": 0})
    await agent.rig.turn(agent.chat, "hall", "Hello.")
    await agent.rig.host.control.forget(server_id="chat", author_id="ann")  # This drops the events.
    await agent.rig.turn(agent.chat, "hall", "Hello again.", author={"id": "bo", "name": "Bo"})
    await agent.shows({"event_gaps_total": 1, "turns_total completed": 1})


@pytest.mark.slow
async def test_a_flood_between_two_scrapes_hides_no_turn(agent):
    await agent.start()
    await agent.rig.turn(agent.chat, "hall", "Hello.")
    for _ in range(60):  # That is more events than the host keeps.
        batch = [agent.chat.message("hall", "talk", tags=["chat:ambient"]) for _ in range(100)]
        await agent.chat.request("channels/incoming", {"messages": batch})
    await agent.shows({"messages_total": 6001, "turns_total completed": 1, "event_gaps_total": 0})


async def test_two_hosts_in_one_process_count_apart(agent, tmp_path):
    await agent.start()
    await agent.rig.turn(agent.chat, "hall", "Hello.")
    await agent.shows({"messages_total": 1})
    (tmp_path / "other").mkdir()
    async with Rig(tmp_path / "other") as rig:
        await (other := Agent(rig)).start()
        await other.shows({"messages_total": 0})


async def test_bad_requests_do_no_harm_and_the_port_can_be_used_again(agent):
    await agent.start()
    for request in b"", b"\xff\x00\r\n\r\n", b"GET /" + b"x" * 50_000:
        async with await agent.connect() as stream:
            await stream.send(request)
    async with await agent.connect():  # A client that says nothing holds nobody up.
        assert (await agent.get("/"))[0] == 404
        assert (await agent.get("/metrics", "POST"))[0] == 405
        assert await agent.get("/health?from=monitor", "HEAD") == (200, "")
        await agent.rig.stop()
    await agent.start()
    assert await agent.get("/health") == (200, "ok\n")


async def test_a_port_in_use_is_a_trouble_and_the_agent_still_answers(agent):
    with socket.create_server(("127.0.0.1", agent.port)):
        await agent.start()
        await agent.rig.until(lambda: agent.rig.events(TroubleBegan))
    [trouble] = agent.rig.events(TroubleBegan)
    assert f"port {agent.port} of 127.0.0.1 (Address already in use)" in trouble.description
    await agent.rig.turn(agent.chat, "hall", "Hello.")
    assert agent.chat.posts == [("hall", "Hello.")]


@pytest.mark.parametrize("table", [{"port": 0}, {"port": 65536}, {"port": 1, "host": ""}])
async def test_wrong_settings_are_refused(mcpl_rig, table):
    with pytest.raises(ConfigError, match=r"plugins\.metrics"):
        await mcpl_rig.start(plugins=["metrics"], settings={"metrics": table})


@pytest.mark.slow
def test_without_a_port_neither_the_server_nor_the_library_is_loaded(tmp_path):
    program = """
import anyio, pathlib, sys
from host_core.testing import Rig, StandInServer, channel

async def main():
    async with Rig(pathlib.Path.cwd()) as rig:
        await rig.start(chat := StandInServer("chat", [channel("a")]), plugins=["metrics"])
        await rig.turn(chat, "a", "Hello.")
    print([each for each in sys.modules if each.startswith(("prometheus", "mcpl_host_metrics"))])

anyio.run(main)
"""
    shown = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True)
    assert shown == "['mcpl_host_metrics']\n"
