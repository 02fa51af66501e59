import pytest

from host_core import ServerConnected, ServerLost
from host_core.testing import RpcError, check_plugin

REFUSAL = "unauthorized: unrecognized token. This door needs an identity token (aid1) in the URL"
NO_SUCH_WORLD = "unauthorized: no such world. This door needs an identity token (aid1) in the URL"


def test_it_conforms():
    arguments = {
        "say": ["text", "spoken", "utt", "t0"],
        "whisper": ["to", "text"],
        "world_verb": ["verb", "args"],
        "travel": ["world"],
        "emote": ["name"],
        "look": [],
    }
    tools = [
        {"name": name, "inputSchema": {"properties": {key: {} for key in keys}}}
        for name, keys in arguments.items()
    ]
    check_plugin("eidoverse", tools, server_name="eidoverse-worlds")


@pytest.mark.parametrize(
    ("settings", "code", "message", "gives_up"),
    [
        ({}, -32001, REFUSAL, True),
        ({}, -32001, NO_SUCH_WORLD, True),
        ({"family": "eidoverse"}, -32001, "no", True),
        ({}, -32001, "Request timed out", False),
        ({"family": "eidoverse"}, -32000, "not joined", False),
    ],
)
async def test_only_a_refused_token_ends_the_attempts(
    mcpl_rig, make_world, caplog, settings, code, message, gives_up
):
    def refuse_once(_):
        del world.on["initialize"]
        raise RpcError(code, message)

    world = make_world()
    world.settings |= settings
    world.on["initialize"] = refuse_once
    await world.start()
    await mcpl_rig.until(lambda: mcpl_rig.events(ServerLost if gives_up else ServerConnected))
    assert ("not trying again: correct the token" in caplog.text) == gives_up
    assert len(world.sent("initialize")) == (1 if gives_up else 2)
