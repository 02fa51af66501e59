import pytest

from host_core import Config, ConfigError, ServerLost
from host_core.servers import supervisor
from host_core.testing import StandInServer, channel
from host_core.wire.links import dial


@pytest.fixture
async def remote(monkeypatch):
    """A stand-in that any address leads to. It has no certificate, so it is reached without TLS."""
    async with StandInServer("s", [channel("c")], transport="ws") as server:
        server.dialled = []

        def divert(url, *more):
            server.dialled.append(url)
            return dial(server.settings["url"], *more)

        monkeypatch.setattr(supervisor, "dial", divert)
        yield server


@pytest.mark.parametrize(
    ("written", "dialled"),
    [
        ("MCPL://Club.EXAMPLE:443?token=hunter2&a=1", "wss://club.example/?token=hunter2&a=1"),
        ("mcpl://localhost:8443/x%2fy", "wss://localhost:8443/x%2fy"),
        ("mcpl://straße.example/é", "wss://xn--strae-oqa.example/%C3%A9"),
    ],
)
async def test_an_address_always_means_wss(rig, remote, caplog, written, dialled):
    caplog.set_level("INFO", "mcpl_host")
    await rig.start(servers={"s": {"url": written}})
    assert (remote.dialled, len(rig.host.channels.all())) == ([dialled], 1)
    assert dialled.split("?")[0] in caplog.text and "hunter2" not in caplog.text


async def test_a_server_there_must_speak_mcpl(rig, remote):
    remote.manifest = None
    await rig.start(servers={"s": {"url": "mcpl://club.example"}})
    await rig.until(lambda: rig.events(ServerLost))
    assert "does not speak MCPL" in rig.events(ServerLost)[0].reason


@pytest.mark.parametrize(
    ("written", "problem"),
    [
        ("mcpl:club", "has no host"),
        ("mcpl://?x", "has no host"),
        ("mcpl://me:hunter2@club", "has a user or a password"),
        ("mcpl://club/#", "has a fragment"),
        ("mcpl://club/a/.%2E", "in its path"),
        ("mcpl://club/a\\..\\b", "has a backslash"),
        ("mcpl://club:65536", "has an invalid host or port"),
        ("mcpls://club", "must start with"),
    ],
)
def test_what_a_parser_would_mend_is_refused(written, problem):
    tables = {"model": {"provider": "p", "name": "m"}, "servers": {"s": {"url": written}}}
    with pytest.raises(ConfigError, match=problem) as caught:
        Config.from_mapping(tables)
    assert "hunter2" not in str(caught.value)
