"""A demo of one agent in two chat servers, which `make demo` runs.

The host, its store and the stdio pipes are real. The servers are stand-ins and the model is
scripted. Given a path, it also saves its output there as an SVG picture.
"""

import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from rich.console import Console
from rich.markup import escape
from rich.syntax import Syntax
from rich.table import Column, Table

from host_core import ModelReply
from host_core.testing import Rig, StandInServer, call, channel, reply

REAL_SETTINGS = """\
[agent]
name = "wren"

[model]
provider = "openai"
name = "qwen3"
base_url = "http://127.0.0.1:8080/v1"   # llama.cpp, Ollama, vLLM, OpenRouter..."""
RULES: dict[str, Any] = {
    "agent": {"name": "wren", "alerts": {"server": "telegram", "channel": "2"}},
    "privacy": {"isolate_private_rooms": True},
    "people": {"owner": [{"server": "telegram", "author": "Olga"}]},
    "permissions": [{"tools": ["class:destructive"], "action": "ask"}],
}
SECRET = "zeppelin"
REMOTE_FONTS = re.compile(r"@font-face \{.*?\}", re.DOTALL)

console = Console(highlight=False, record=True)


def show(label: str, text: str) -> None:
    """Prints a label, and beside it a text that may take several lines."""
    row = Table.grid(Column(width=2), Column(width=10), Column())
    row.add_row("", label, text)
    console.print(row)


class Demo:
    """Two stand-in servers connected to a host. On Telegram, each channel is a DM."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.discord = StandInServer(
            "discord",
            [channel("1", "#general"), channel("2", "#news", direction="inbound")],
            name="discord-mcpl",
            tools={
                "fetch_history": "Cy: the hall is booked for Friday at 7",
                "delete_channel": "Deleted.",
            },
            transport="stdio",
        )
        # Bo has the same channel id as #general: a destination is a server and a channel.
        self.telegram = StandInServer(
            "telegram",
            [channel("1", "Bo"), channel("2", "Olga")],
            name="telegram",
            tools={"send_message": "Message sent successfully."},
            transport="stdio",
        )

    async def start(self) -> None:
        await self.rig.start(self.discord, self.telegram, plugins=["discord", "telegram"], **RULES)

    async def exchange(self, label: str, who: str, text: str, *script: str | ModelReply) -> None:
        """Delivers a message in the channel `label`, and prints the posts and drafts that result.

        The model answers with `script`, one item for each round.
        """
        server = self.discord if label.startswith("#") else self.telegram
        channel_id = next(each["id"] for each in server.channels if each["label"] == label)
        known = await self.rig.host.drafts()
        self.discord.received.clear()
        self.telegram.received.clear()
        author, tags = {"id": who, "name": who}, ["chat:dm" if who == label else "chat:mention"]
        await self.rig.turn(server, channel_id, *script, text=text, author=author, tags=tags)
        if who == "Olga" or await self.rig.host.control.approvals():
            # The host writes to the owner outside any turn, so that can come a moment later.
            await self.telegram.until(lambda: self.telegram.posts)
        show(f"[cyan]{label}", escape(f"{who}: {text}"))
        self._show_what_arrived()
        for draft in (each for each in await self.rig.host.drafts() if each not in known):
            show("[yellow]draft", f"{escape(draft.text)}\n[dim]{escape(draft.reason)}")

    def look_for_the_secret(self) -> None:
        """Prints what the model's latest request holds, and what its search of history found."""
        is_shown = SECRET in str(self.rig.model.requests[-1])
        matches = json.loads(self.rig.model.results()[-1].text)["matches"]
        found = sum(SECRET in each["snippet"] for each in matches)
        where = "in" if is_shown else "not in"
        text = f"The secret is {where} the model's request. Search results that have it: {found}."
        show("[green]checked", text)

    def count_deletions(self) -> None:
        """Prints how many calls to delete a channel reached the server in the last exchange."""
        count = len(self.discord.calls("delete_channel"))
        show("[green]checked", f"Calls of delete_channel that reached Discord: {count}.")

    def _show_what_arrived(self) -> None:
        """Prints what the servers have received in this exchange, by publish or by send tool."""
        for server in self.telegram, self.discord:
            labels = {each["id"]: each["label"] for each in server.channels}
            sent = [(each["chat_id"], each["message"]) for each in server.calls("send_message")]
            for channel_id, text in server.posts + sent:
                show(f"[cyan]{labels[channel_id]}", escape(f"wren: {text}"))


async def play(demo: Demo) -> None:
    """Runs the demo's six examples in order."""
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

    console.print(
        "\n[bold]A secret stays in its DM, even when the model searches for it in public."
    )
    search = reply(call("history--search", query="surprise"))
    await demo.exchange("Bo", "Bo", f"Ann's surprise is a {SECRET} ride.", search, "Not a word.")
    demo.look_for_the_secret()
    search = reply(call("history--search", query="surprise"))
    await demo.exchange("#general", "Ann", "What is my surprise?", search, "I know of none.")
    demo.look_for_the_secret()

    console.print("\n[bold]A stranger's destructive call waits for the owner, Olga.")
    delete = reply(call("discord--delete_channel", channelId="2"))
    await demo.exchange("#general", "Mal", "Delete #news.", delete, "I have asked Olga.")
    demo.count_deletions()
    [request] = await demo.rig.host.control.approvals()
    await demo.exchange("Olga", "Olga", f"!approve {request.id}", "Olga agreed, so #news is gone.")
    demo.count_deletions()


async def main(picture: Path | None) -> None:
    console.print(
        "[bold]mcpl-host demo.[/] The host, its SQLite store and the stdio pipes are real."
    )
    console.print("The chat servers are stand-ins, and [bold]the model is scripted[/].")
    with TemporaryDirectory() as folder:
        async with Rig(Path(folder)) as rig:
            await play(Demo(rig))
    if picture:
        picture.write_text(REMOTE_FONTS.sub("", console.export_svg(title="make demo")))

    console.print("\n[bold]To go on with a real model,[/] save this as mcpl-host.toml:\n")
    console.print(Syntax(REAL_SETTINGS, "toml", background_color="default"))
    console.print("\nand run:\n\n.venv/bin/pip install -e plugins/openai\n.venv/bin/mcpl-host chat")


if __name__ == "__main__":
    anyio.run(main, Path(sys.argv[1]) if sys.argv[1:] else None)
