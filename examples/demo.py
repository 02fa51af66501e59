"""A demo of one agent in two chat servers, which `make demo` runs.

The host, its store and the stdio pipes are real. The servers are stand-ins and the model is
scripted. Given a path, it also saves its output there as an SVG picture.
"""

import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import anyio
from rich.console import Console
from rich.markup import escape
from rich.syntax import Syntax
from rich.table import Table

from host_core import ModelReply
from host_core.testing import Rig, StandInServer, call, channel, reply

REAL_SETTINGS = """\
[agent]
name = "wren"

[model]
provider = "openai"
name = "qwen3"
base_url = "http://127.0.0.1:8080/v1"   # llama.cpp, Ollama, vLLM, OpenRouter..."""
REMOTE_FONTS = re.compile(r"@font-face \{.*?\}", re.DOTALL)

console = Console(highlight=False, record=True)


class Demo:
    """Two stand-in servers connected to a host, and a transcript of each of their channels."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.transcripts: dict[str, list[str]] = {"#general": [], "#news": [], "Bo": []}
        self.discord = StandInServer(
            "discord",
            [channel("1", "#general"), channel("2", "#news", direction="inbound")],
            name="discord-mcpl",
            tools={"fetch_history": "Cy: the hall is booked for Friday at 7"},
            transport="stdio",
        )
        # Bo has the same channel id as #general: a destination is a server and a channel.
        self.telegram = StandInServer(
            "telegram",
            [channel("1", "Bo")],
            name="telegram",
            tools={"send_message": "Message sent successfully."},
            transport="stdio",
        )

    async def start(self) -> None:
        await self.rig.start(self.discord, self.telegram, plugins=["discord", "telegram"])

    async def exchange(self, label: str, who: str, text: str, *script: str | ModelReply) -> None:
        """Delivers a message in the channel `label`, and prints the posts and drafts that result.

        The model answers with `script`, one item for each round.
        """
        server = self.telegram if label == "Bo" else self.discord
        channel_id = next(each["id"] for each in server.channels if each["label"] == label)
        known = await self.rig.host.drafts()
        await self.rig.turn(server, channel_id, *script, text=text, author={"id": who, "name": who})
        self._show(label, f"{who}: {text}")
        self._show_what_arrived()
        for draft in (each for each in await self.rig.host.drafts() if each not in known):
            console.print(f"  [yellow]{'draft':9}[/] {escape(draft.text)}")
            console.print(f"  {'':9} [dim]{escape(draft.reason)}")

    def _show_what_arrived(self) -> None:
        """Prints what the servers have received since the last call, by publish or by send tool."""
        for server in self.discord, self.telegram:
            labels = {each["id"]: each["label"] for each in server.channels}
            sent = [(each["chat_id"], each["message"]) for each in server.calls("send_message")]
            for channel_id, text in server.posts + sent:
                self._show(labels[channel_id], f"wren: {text}")
            server.received.clear()

    def _show(self, label: str, line: str) -> None:
        self.transcripts[label].append(line)
        console.print(f"  [cyan]{label:9}[/] {escape(line)}")


async def play(demo: Demo) -> None:
    """Runs the demo's four examples in order."""
    await demo.start()
    console.print("\n[bold]A question is answered where it was asked.")
    look = reply("Let me look.", call("discord--fetch_history", channelId="1"))
    await demo.exchange("#general", "Ann", "When do we meet?", look, "Friday at 7.")

    console.print("\n[bold]The model sends one message twice, then narrates. Bo reads it once.")
    send = {"chat_id": "1", "message": "Yes, bring the cake."}
    twice = [reply(call("telegram--send_message", **send)) for _ in range(2)]
    await demo.exchange("Bo", "Bo", "Shall I bring anything?", *twice, "I told Bo about the cake.")

    console.print("\n[bold]An inbound-only channel takes no posts, and the words are kept.")
    await demo.exchange("#news", "Feed", "The hall is shut.", "Then we need another hall.")

    await demo.rig.stop()
    await demo.start()
    console.print("\n[bold]After a restart, the agent sends that draft somewhere else.")
    latest = (await demo.rig.host.drafts())[0]
    resend = call("drafts", action="resend", draftIds=[latest.id], destination="#general")
    await demo.exchange("#general", "Ann", "Any news?", reply(resend))


async def main(picture: Path | None) -> None:
    console.print(
        "[bold]mcpl-host demo.[/] The host, its SQLite store and the stdio pipes are real."
    )
    console.print("The chat servers are stand-ins, and [bold]the model is scripted[/].")
    with TemporaryDirectory() as folder:
        async with Rig(Path(folder)) as rig:
            await play(demo := Demo(rig))
    if picture:
        picture.write_text(REMOTE_FONTS.sub("", console.export_svg(title="make demo")))

    table = Table("Discord #general", "Discord #news", "Telegram, Bo", title="What each room holds")
    table.add_row(*(escape("\n".join(lines)) for lines in demo.transcripts.values()))
    console.line()
    console.print(table)
    console.print("\n[bold]To go on with a real model,[/] save this as mcpl-host.toml:\n")
    console.print(Syntax(REAL_SETTINGS, "toml", background_color="default"))
    console.print("\nand run:\n\n.venv/bin/pip install -e plugins/openai\n.venv/bin/mcpl-host chat")


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]) if sys.argv[1:] else None)
