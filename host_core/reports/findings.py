"""What is amiss in how a server is set up. Each finding is a warning, with its remedy."""

from collections.abc import Iterator, Sequence
from itertools import product

from host_core.config.sections import SendToolRule, WakeRule
from host_core.plugins.hooks import Hooks
from host_core.servers import lookalikes
from host_core.servers.server import Server
from host_core.turns.inbox import decide
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.values.content import Text
from host_core.values.inbound import Author, Inbound
from host_core.values.parsing import suggestion
from host_core.values.places import Destination, Place
from host_core.values.text import as_toml
from send_tool_specs import SendTable

_UNNAMED = "\0"
"""An id that only a wildcard matches."""

_SHOWN = 20
_WAYS_TO_SPEAK = ("chat:mention", "chat:dm", "chat:reply", "chat:ambient")


def of_waking(server: Server, rules: Sequence[WakeRule], hooks: Hooks) -> Iterator[str]:
    """Tries a stranger's message in each channel, and with each tag, that the rules tell apart."""
    offer = server.offer
    if not (INCOMING in offer or (PUSH in offer and REGISTER in offer)):
        return
    patterns = [each for rule in rules for each in rule.channel or ()]
    patterns += (each for rule in server.settings.narrow for each in rule.except_channels)
    tags = (*_WAYS_TO_SPEAK, *(each for rule in rules for each in rule.tags or ()))
    for channel_id, tag in product(dict.fromkeys((_UNNAMED, *patterns)), dict.fromkeys(tags)):
        message = Inbound(
            server_id=server.id,
            place=Place(Destination(server.id, channel_id)),
            author=Author(_UNNAMED),
            content=(Text("hello"),),
            tags=(tag, "chat:from-human"),
        )
        wakes = decide(rules, hooks, server, message, channel_id).action in ("now", "debounce")
        if wakes and not server.permissions.narrows(INCOMING, channel_id):
            where = "" if channel_id == _UNNAMED else f" in the channel {channel_id!r}"
            name = f"server = {as_toml(server.id)}"
            yield (
                f"anyone{where} can wake the agent, and so have it use its tools. To choose who, "
                "put these before your other rules:\n"
                f'[[wake]]\n{name}\nauthor = ["AUTHOR_ID"]\ntags = ["chat:addressed"]\n'
                f'action = "now"\n[[wake]]\n{name}\naction = "never"'
            )
            return


def of_rows(server: Server, table: SendTable, own: Sequence[SendToolRule]) -> Iterator[str]:
    for tool in server.tools:
        row, declared = table.find(tool.name, server.id), tool.inputSchema.get("properties")
        declared = declared if isinstance(declared, dict) else {}
        if row and (declared or tool.inputSchema.get("additionalProperties") is False):
            words = row.tool.words
            lacking = [key for key in words if not lookalikes.takes_text(declared.get(key))]
            # A plugin's row may list the arguments of several builds.
            if lacking and (len(lacking) == len(words) or row.source == "operator"):
                yield (
                    f"the row for {tool.name}, from {row.source}, names "
                    f"{' and '.join(map(repr, lacking))}, but the tool takes no such text "
                    f"argument{suggestion(lacking[0], declared.keys() - set(lacking))}"
                )
    names = [tool.name for tool in server.tools]
    for rule in own:
        is_listed = rule.name.removeprefix(f"{server.id}--") in names
        if rule.server == server.id and not is_listed:
            hint = suggestion(rule.name, names, list_all=False)
            yield f"there is a row for {rule.name}, but the server lists no such tool{hint}"


def of_unasked(texts: Sequence[str]) -> Iterator[str]:
    if texts:
        shown = "".join(f"\n{text!r:.500}" for text in texts[:_SHOWN])
        yield (
            f"it sent messages though it was not granted to ({len(texts)} in all). They were "
            f"refused and not stored, and not every server sends them again:{shown}"
        )


def of_lookalikes(server: Server) -> Iterator[str]:
    if rows := lookalikes.rowless(server):
        tables = (("[[send_tools]]", *lookalikes.settings_of(server.id, row)) for row in rows)
        yield "\n".join((f"{lookalikes.complaint(rows)}:", *map("\n".join, tables)))
