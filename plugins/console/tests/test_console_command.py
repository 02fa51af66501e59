"""The command: what it imports, how it starts and how it stops."""

import os
import re
import subprocess
import sys

import anyio
import pytest


def test_importing_the_plugin_leaves_the_web_framework_alone():
    heavy = "{'starlette', 'jinja2', 'uvicorn', 'anyio'}"
    code = f"import sys, mcpl_host_console; print(sorted({heavy} & sys.modules.keys()))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"


@pytest.mark.slow
async def test_a_mistake_at_the_start_is_explained(agent):
    first = await agent.console()
    for options, environment, status, message in [
        (["--port", str(first.port)], {}, 1, f"port {first.port} is in use"),
        (["--config", "missing.toml"], {}, 2, "missing.toml"),
        (["--port", "0"], {"MCPL_HOST_CONSOLE_TOKEN": "short"}, 2, "at least 20 characters"),
    ]:
        done = await agent.run(*options, **environment)
        assert done.returncode == status
        assert message in done.stderr.decode() and b"Traceback" not in done.stderr


@pytest.mark.slow
async def test_it_warns_when_other_machines_can_reach_it(agent):
    console = await agent.console("--host", "0.0.0.0")
    assert "Warning: other machines can reach" in await console.interrupt()


@pytest.mark.slow
async def test_ctrl_c_ends_open_live_views_and_the_output_has_no_secrets(console):
    await console.read("search?q=XYLOPHONE")
    version = re.search(r'data-version="(\w+)', (await console.get("rooms")).text)[1]
    async with await anyio.connect_tcp("127.0.0.1", console.port) as view:
        request = f"GET {console.root}changes?after={version} HTTP/1.1\r\nHost: localhost\r\n"
        await view.send(f"{request}Cookie: {console.cookie}\r\n\r\n".encode())
        await console.read("overview")  # By now the console has read the earlier request too.
        output = await console.interrupt()
        assert (await view.receive()).startswith(b"HTTP/1.1 503")
    assert "XYLOPHONE" not in output and console.token not in output and "ERROR" not in output


@pytest.mark.slow
async def test_the_browser_is_given_a_token_that_works_once(agent, tmp_path):
    os.mkfifo(pipe := tmp_path / "opened")
    (browser := tmp_path / "browser").write_text(f'#!/bin/sh\necho "$1" > {pipe}\n')
    browser.chmod(0o700)
    console = await agent.console("--open", BROWSER=str(browser))
    path = (await anyio.Path(pipe).read_text()).strip().removeprefix(console.origin)
    assert console.token not in path
    assert [(await console.request("GET", path)).status for _ in range(2)] == [303, 401]
