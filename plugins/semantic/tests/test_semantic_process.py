"""What the plugin costs a process, as it starts and as it stops."""

import json
import os
import sys

import anyio
import pytest

PROGRAM = """
import json, pathlib, sys
import anyio
from host_core import Config, Host
from host_core.testing import ScriptedModel, StandInServer, channel
from mcpl_host_semantic import service

service.POLL_SECONDS = 0.01

async def main(settings, texts):
    async with StandInServer("chat", [channel("a")]) as chat:
        tables = {
            "model": {"provider": "scripted", "name": "m"},
            "servers": {"chat": chat.settings},
            "plugins": {"semantic": settings},
        }
        config = Config.from_mapping(tables, pathlib.Path.cwd())
        async with Host(config, plugins=["semantic", ScriptedModel()]):
            await chat.until(lambda: chat.sent("channels/open"))
            for text in texts:
                await chat.hear("a", text)
            await anyio.to_thread.run_sync(sys.stdin.read)
    print(*sys.modules)

anyio.run(main, *json.loads(sys.argv[1]))
"""


async def modules_after(folder, endpoint, settings, texts):
    """Runs a host until the endpoint holds a request for those texts, and waits for it to exit."""
    command = [sys.executable, "-c", PROGRAM, json.dumps([settings, texts])]
    hub = {"HF_ENDPOINT": endpoint.url, "HF_HOME": str(folder), "HF_HUB_ETAG_TIMEOUT": "600"}
    env = {name: value for name, value in os.environ.items() if "HF_" not in name} | hub
    with anyio.fail_after(30):
        async with await anyio.open_process(command, cwd=folder, env=env, stderr=None) as host:
            if texts:
                await endpoint.until_holding()
            await host.stdin.aclose()
            printed = b"".join([chunk async for chunk in host.stdout])
            assert await host.wait() == 0
    return set(printed.decode().split())


async def test_with_nothing_to_embed_nothing_heavy_is_imported(tmp_path, endpoint):
    modules = await modules_after(tmp_path, endpoint, {}, [])
    assert "mcpl_host_semantic" in modules
    assert not modules & {"numpy", "onnxruntime", "tokenizers", "huggingface_hub", "httpx2"}


@pytest.mark.slow
@pytest.mark.parametrize("library", ["huggingface_hub", "httpx2"])
async def test_the_process_exits_while_a_download_or_a_batch_hangs(tmp_path, endpoint, library):
    endpoint.hold_at("kite")
    remote = {"base_url": endpoint.url, "model": "m", "timeout_seconds": 600}
    settings = remote if library == "httpx2" else {}
    assert library in await modules_after(tmp_path, endpoint, settings, ["kite"])
