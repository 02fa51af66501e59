"""Shorthand that many tests share."""

import itertools
import json
import re
import sqlite3
import zlib
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace

import anyio
import pytest
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from host_core import (
    Author,
    Destination,
    PastMessage,
    Place,
    SendOutcome,
    ServerConnected,
    ServerLost,
    Text,
    hookimpl,
)
from host_core.testing import RpcError, StandInServer, call, channel, reply
from send_tool_specs import SendTool

A, B = Destination("chat", "a"), Destination("chat", "b")
KEPT_STORES = sorted(Path(__file__).parent.glob("history/format-*.sql"))
SEND_ROW = {"name": "send", "words": ["text"], "silences": True}
_STEPS = itertools.count()

QUICK = settings(
    derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
_ODD_TEXT = st.text(st.sampled_from(list('a é"\\\n\0\x1b[{$\ud83d\ude00\U0001f600')), max_size=6)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | _ODD_TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(_ODD_TEXT, inner, max_size=3),
    max_leaves=5,
)


def working(text=""):
    """A round that says this and is followed by another."""
    return reply(text, call("think", content=f"step {next(_STEPS)}"))


def after(action, answer):
    """A round that is given only once `action` has been awaited."""

    async def line():
        await action()
        return answer

    return line


def routing(mode, **more):
    return {"speech": {"routing": mode, **more}}


def plugin(name="mine", /, **hooks):
    """A plugin object with these functions as its hooks."""
    return SimpleNamespace(name=name, **{hook: hookimpl(f) for hook, f in hooks.items()})


def raising(error):
    def fail(*_):
        raise error

    return fail


def fail_once(server, method):
    """Makes the server answer its next request for `method` with an error."""

    def fail(_):
        del server.on[method]
        return RpcError(-32000, "busy")

    server.on[method] = fail


def notices(rig):
    """What the host itself told the model, in the latest request."""
    return [part.split("</host_notice>")[0] for part in rig.model.seen().split("<host_notice>")[1:]]


def results(rig):
    return [result.text for result in rig.model.results()]


def place(channel_id, thread_id=None, audience=None):
    return Place(Destination("chat", channel_id), thread_id, audience)


async def reconnect(rig, server):
    before = len(rig.events(ServerConnected))
    server.disconnect()
    await rig.until(lambda: len(rig.events(ServerConnected)) > before)
    await server.catch_up()


async def take_down(rig, server):
    """It turns the host away until `bring_back`."""
    before = len(rig.events(ServerLost))
    server.on["initialize"] = raising(RpcError(-32000, "down"))
    server.disconnect()
    await rig.until(lambda: len(rig.events(ServerLost)) > before)


async def bring_back(rig, server):
    before = len(rig.events(ServerConnected))
    del server.on["initialize"]
    await rig.until(lambda: len(rig.events(ServerConnected)) > before)
    await rig.settle()


async def refusal(request):
    with pytest.raises(RpcError) as caught:
        await request
    return caught.value.code


async def start_and_peek(rig, *servers, plugins=(), **tables):
    """Starts the host, and returns the context that a plugin is given."""
    contexts = []
    peek = plugin("peek", mcpl_tools=lambda context: contexts.append(context))
    await rig.start(*servers, plugins=[*plugins, peek], **tables)
    return contexts[0]


async def sends_in_effect(rig, server_name):
    """Calls every family's send tools on one server, to see its words and if it silences."""
    server = StandInServer("s", [channel("c")], name=server_name)
    families = ["telegram", "discord", "slack", "eidoverse"]
    table = (context := await start_and_peek(rig, server, plugins=families)).send_tools
    server.tools = {row.tool.name: "ok" for row in table.rows}
    arguments = {name: name for row in table.rows for name in row.tool.words}
    await reconnect(rig, server)
    for tool in server.tools:
        await rig.turn(server, "c", reply(tool, call(f"s--{tool}", **arguments)))
    held = await rig.drafts()
    words = {tool: context.send_tools.words(f"s--{tool}", arguments) for tool in server.tools}
    del words["channel_publish"]
    return {tool: (words[tool], tool in held) for tool in words if words[tool] or tool in held}


class Gate:
    """Stops whoever passes it, until it is opened."""

    def __init__(self):
        self.reached, self.opened = anyio.Event(), anyio.Event()

    async def __call__(self, *_):
        self.reached.set()
        await self.opened.wait()

    def then(self, answer):
        async def later(*_):
            await self()
            return answer

        return later


async def overhear(server, channel_id, *texts, **more):
    """Talk that wakes nobody."""
    batch = [server.message(channel_id, text, tags=["chat:ambient"], **more) for text in texts]
    await server.request("channels/incoming", {"messages": batch})


async def ask(rig, server, tool, **arguments):
    """Has the model call a history tool in a turn of its own. Returns the JSON, or the error."""
    rig.model.will(reply(call(f"history--{tool}", **arguments)))
    await server.push("?")
    await rig.settle()
    result = rig.model.results()[-1]
    return result.text if result.is_error else json.loads(result.text)


async def found(rig, server, query, **arguments):
    matches = (await ask(rig, server, "search", query=query, **arguments))["matches"]
    return [match["snippet"] for match in matches]


def restore(kept, folder):
    (folder / "data").mkdir()
    with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
        db.executescript(kept.read_text())


def whole_store(folder):
    """Returns the store's file, after moving the write-ahead log's commits into it.

    A stopped host can leave that log behind, if its check for damage was still reading the store.
    """
    path = folder / "data" / "history.sqlite3"
    with closing(sqlite3.connect(path)) as db:
        [[was_blocked, _, _]] = db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    assert not was_blocked
    return path


def page(name):
    return (Path(__file__).parents[1] / "docs" / f"{name}.md").read_text()


def examples(text, language):
    return re.findall(f"```{language}\n(.*?)```", text, re.DOTALL)


APART = {"privacy": {"isolate_private_rooms": True}}
STAFF = {"name": "staff", "server": "chat", "channel": "staff-*"}
DM = {"tags": ["chat:dm"]}


def shown(rig):
    """Everything in the latest request's messages, the arguments of calls too."""
    return str(rig.model.requests[-1].messages)


async def seen_in(rig, server, channel_id, **more):
    """What a turn in a channel is shown."""
    await rig.turn(server, channel_id, **more)
    return shown(rig)


async def result_in(rig, server, channel_id, tool, /, **arguments):
    """The result of one call, made in a turn in a channel."""
    await rig.turn(server, channel_id, reply(call(tool, **arguments)))
    return rig.model.results()[-1].text


OWNER = {"owner": [{"server": "chat", "author": "olga"}]}
OLGA, MAL, BO = ({"author": {"id": each, "name": each.title()}} for each in ("olga", "mal", "bo"))
ALERTS = {"alerts": {"server": "chat", "channel": "olga"}}


def owner_only(action, **condition):
    """Settings by which the owner may do anything, and `action` applies to anyone else."""
    rules = [{"people": "owner", "action": "allow"}, {**condition, "action": action}]
    return {"people": OWNER, "permissions": rules}


def wipe(**arguments):
    return reply(call("chat--wipe", **arguments))


def sends_to():
    """A plugin that declares `send`, aimed by its argument `to`."""

    def aim(call):
        return Destination("chat", call.arguments["to"]) if "to" in call.arguments else None

    return plugin(
        "sends",
        mcpl_send_tools=lambda: [SendTool("send", ("text",), silences=True)],
        mcpl_aim=aim,
        mcpl_read_send=lambda call: SendOutcome("yes", aim(call)),
    )


def files_with(rig, word):
    """The names of the files in the data folder that hold a word, in any case."""
    files = (each for each in (rig.folder / "data").rglob("*") if each.is_file())
    return [each.name for each in files if word.lower().encode() in each.read_bytes().lower()]


def past(text, time="2019-05-04T10:00", channel_id="hall", **more):
    """A message to import."""
    when = datetime.fromisoformat(time).replace(tzinfo=UTC)
    known = {"message_id": str(zlib.crc32(f"{text} {time}".encode())), "author": Author("bo", "Bo")}
    return PastMessage(place=place(channel_id), time=when, content=(Text(text),), **known | more)
