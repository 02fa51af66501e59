"""The web console on a scripted community, which `make console` runs. It needs no API key.

The host, its store and the command `mcpl-host console` are real. The chat servers are stand-ins,
and the model is scripted. To draw the README's picture again, which needs Playwright and Chromium:

    python examples/console.py --picture docs/console.png
"""

import os
import re
import shutil
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
import click
import tomli_w
from anyio.streams.buffered import BufferedByteReceiveStream
from community import PLUGINS, ROOMS, SETTINGS, Community

from host_core import Config, Host
from host_core.testing import Rig

CHROMIUM_OPTIONS = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync"),
    *("--disable-quic", "--no-first-run"),
]


@asynccontextmanager
async def console_for(config: Path, opens_browser: bool) -> AsyncIterator[str]:
    """Runs `mcpl-host console` as a process of its own, and yields its address."""
    program = Path(sys.executable).with_name("mcpl-host")
    command = [str(program), "console", "--config", str(config), "--port", "0"]
    # Without a fixed token, the console prints an address that signs in.
    environment = {k: v for k, v in os.environ.items() if k != "MCPL_HOST_CONSOLE_TOKEN"}
    process = await anyio.open_process(
        command + ["--open"] * opens_browser, stderr=None, env=environment
    )
    try:
        assert process.stdout
        line = await BufferedByteReceiveStream(process.stdout).receive_until(b"\n", 1000)
        yield re.findall(r"http://\S+", line.decode())[0]
    finally:
        with anyio.CancelScope(shield=True):
            if process.returncode is None:
                process.terminate()
            await process.wait()


async def draw(address: str, picture: Path) -> None:
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=CHROMIUM_OPTIONS
        )
        page = await browser.new_page(viewport={"width": 1240, "height": 760})
        await page.goto(address)
        await page.get_by_role("link", name=ROOMS["general"][2]).click()
        await page.locator("summary", has_text="Reasoning").last.click()
        await page.mouse.move(0, 0)
        await page.evaluate("scrollTo(0, document.body.scrollHeight)")
        await page.screenshot(path=picture)
        await browser.close()


async def talk_until_interrupted(community: Community, signals: AsyncIterator[int]) -> None:
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(community.keep_talking)
        await anext(signals)
        tasks.cancel_scope.cancel()


async def run(folder: Path, opens_browser: bool, picture: Path | None) -> None:
    community = Community()
    click.echo("Playing a week of a made-up community's talk through the real host...")
    async with Rig(folder, community.model) as rig:
        await community.play_the_past_week(rig)

        # From here on the host reads a file, so that the console's reload has something to read.
        config = folder / "mcpl-host.toml"
        servers = {name: server.settings for name, server in community.servers.items()}
        tables = SETTINGS | {"servers": servers, "plugins": {"enable": PLUGINS}}
        config.write_text(tomli_w.dumps(tables))
        with anyio.open_signal_receiver(signal.SIGINT, signal.SIGTERM) as signals:
            async with (
                Host(Config.load(config), plugins=[*PLUGINS, community.model]) as host,
                console_for(config, opens_browser and not picture) as address,
            ):
                await host.wait_ready()
                if picture:
                    await draw(address, picture)
                else:
                    click.echo(f"The console is at {address}\nThe settings are in {config}")
                    click.echo("The servers and the model are scripted. Press Ctrl-C to stop.")
                    await talk_until_interrupted(community, signals)
                host.hurry()


@click.command(help="Open the web console on a scripted community.")
@click.option("--open/--no-open", "opens_browser", default=True, help="Open a browser.")
@click.option("--picture", type=click.Path(path_type=Path), help="Save a screenshot, and stop.")
def main(opens_browser: bool, picture: Path | None) -> None:
    with TemporaryDirectory() as folder:
        anyio.run(run, Path(folder), opens_browser, picture)


if __name__ == "__main__":
    main()
