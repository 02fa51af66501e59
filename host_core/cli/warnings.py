"""The warnings of `mcpl-host check` about settings that are valid but probably not as meant."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product

from host_core.config import Config
from host_core.config.sections import ReadToolRule, SendToolRule, WakeRule, any_glob
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.server import Server
from host_core.servers.tools import (
    room_argument,
    seems_to_read_rooms,
    settings_of,
    takes_text,
    undeclared_problem,
    undeclared_send_tools,
)
from host_core.turns.waking import WakeRules
from host_core.values import targets
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.values.content import Text, ToolCall
from host_core.values.inbound import Author, Inbound
from host_core.values.parsing import suggestion
from host_core.values.places import Channel, Destination, Place, Room
from host_core.values.text import as_toml
from send_tool_specs import SendTable

_NARROWING_KEYS = ("channels", "except_channels")
_COMMON_TAGS = ("chat:mention", "chat:dm", "chat:reply", "chat:ambient")

_UNKNOWN_ID = "\0"
"""An author or channel id that no rule names, so that only a wildcard matches it."""


def about_channels(config: Config, channels: Mapping[str, Sequence[Channel]]) -> Iterator[str]:
    """Warns of each setting that names a channel which its server does not have.

    `channels` has those that each server has now or has had before. A server that is missing from
    it could have any channel.
    """
    for key, place in {"home": config.agent.home, "alerts": config.agent.alerts}.items():
        if place and place.server in channels:
            known = channels[place.server]
            if not (found := [each for each in known if each.id == place.channel]):
                hint = _nearest(place.channel, known)
                yield f"agent.{key}: its server has not registered {place.channel!r}{hint}"
            elif found[0].inbound_only:
                yield f"agent.{key}: {place.channel!r} is inbound-only"
    for key, pattern, server_ids in _channel_patterns(config):
        if server_ids and all(each in channels for each in server_ids):
            known = [channel for each in server_ids for channel in channels[each]]
            if not any(any_glob((pattern,), channel.id) for channel in known):
                yield (
                    f"{key}: {pattern!r} matches no channel so far. It is compared with channels' "
                    f"ids{_nearest(pattern, known)}"
                )


def _channel_patterns(config: Config) -> Iterator[tuple[str, str, list[str]]]:
    """Yields the key of each pattern for channels, the pattern, and the servers that it covers."""
    for table in "wake", "circles":
        for number, rule in enumerate(getattr(config, table)):
            covered = [name for name in config.servers if any_glob(rule.server or ("*",), name)]
            patterns = (each for each in rule.channel or () if each != "*")
            yield from ((f"{table}[{number}].channel", each, covered) for each in patterns)
    for name, server in config.servers.items():
        for (number, narrowing), key in product(enumerate(server.narrow), _NARROWING_KEYS):
            patterns = (each for each in getattr(narrowing, key) if each != "*")
            yield from ((f"servers.{name}.narrow[{number}].{key}", p, [name]) for p in patterns)


def _nearest(wrong: str, channels: Sequence[Channel]) -> str:
    """Suggests an id. People often write a channel's name, or the platform's own id for it."""
    by_platform_id = [each for each in channels if each.id.endswith(f":{wrong}")]
    if named := targets.matching(wrong, channels) or by_platform_id:
        return f"; did you mean {named[0].id!r}?"
    return suggestion(wrong, {each.id for each in channels}, list_all=False)


def about_circles(
    config: Config, privacy: PrivacyRegistry, channels: Mapping[str, Sequence[Channel]]
) -> Iterator[str]:
    """Warns of settings that leave a room in a wider circle than the operator may think."""
    if config.servers and not config.privacy.isolate_private_rooms:
        yield (
            "private rooms are not isolated, so what the agent is told in a direct message is in "
            "its context in every other room. To keep them apart, add:\n"
            "[privacy]\nisolate_private_rooms = true"
        )
    rules = privacy.rules
    rooms = {Room.of(each.destination) for known in channels.values() for each in known}
    rooms.update(Room(name) for name in config.servers)
    matches = [rules.matching(room) for room in rooms]
    shadowed = {number for found in matches for number in found}
    for found in filter(None, matches):
        shadowed -= {n for n in found if config.circles[n].name == config.circles[found[0]].name}
    for number in sorted(shadowed):
        yield (
            f"circles[{number}] decides nothing so far, because an earlier rule matches every "
            "channel that it does. The first match wins"
        )
    home = config.agent.home
    reads = privacy.reads_in(Room.of(home.place)) if home else None
    for name in config.servers:
        if not privacy.can_read(reads, Room(name)):
            yield (
                f"events from the server {name!r} are in the circle "
                f"{privacy.circle_of(Room(name)).name!r}, and are answered at agent.home, which "
                "does not read that circle. The agent may repeat its secrets there"
            )


def about_read_tools(
    server: Server, privacy: PrivacyRegistry, rules: Sequence[ReadToolRule]
) -> Iterator[str]:
    """Warns of tools that seem to read a server's rooms, and that nobody has described."""

    def is_described(tool: str) -> bool:
        call = ToolCall("", tool, {}, server_id=server.id, server_tool=tool)
        return privacy.described_reads(server, call) is not None

    names = [tool.name for tool in server.tools]
    for rule in (each for each in rules if each.server == (server.id,)):
        for pattern in (p for p in rule.name if not any(any_glob((p,), name) for name in names)):
            hint = suggestion(pattern, names, list_all=False)
            yield f"a [[read_tools]] rule names {pattern!r}, which matches none of its tools{hint}"
    guessed = (each for each in server.offered_tools if seems_to_read_rooms(each))
    tools = [each for each in guessed if not is_described(each.name)]
    if tools and (server.channels or REGISTER in server.offer):
        rows = (
            f"[[read_tools]]\nserver = {as_toml(server.id)}\nname = {as_toml(tool.name)}\n"
            + (f"argument = {as_toml(key)}" if (key := room_argument(tool)) else 'reads = "all"')
            for tool in tools
        )
        listed = ", ".join(tool.name for tool in tools)
        problem = (
            f"{listed} may read rooms, and no plugin or rule says which, so circles cannot limit "
            "that. Install and enable this server's plugin, or describe each tool. One that reads "
            'no room takes reads = "nothing":'
        )
        yield "\n".join((problem, *rows))


def about_waking(server: Server, rules: Sequence[WakeRule], waking: WakeRules) -> Iterator[str]:
    """Warns if a stranger can wake the agent.

    It runs a stranger's message through the wake decision for each combination of channel and tag
    that the rules could treat differently.
    """
    offer = server.offer
    if not (INCOMING in offer or (PUSH in offer and REGISTER in offer)):
        return
    patterns = [each for rule in rules for each in rule.channel or ()]
    patterns += (each for rule in server.settings.narrow for each in rule.except_channels)
    tags = (*_COMMON_TAGS, *(each for rule in rules for each in rule.tags or ()))
    for channel_id, tag in product(dict.fromkeys((_UNKNOWN_ID, *patterns)), dict.fromkeys(tags)):
        message = Inbound(
            server_id=server.id,
            place=Place(Destination(server.id, channel_id)),
            author=Author(_UNKNOWN_ID),
            content=(Text("hello"),),
            tags=(tag, "chat:from-human"),
        )
        wakes = waking.decide(server, message, channel_id).action in ("now", "debounce")
        if wakes and not server.restrictions.narrows(INCOMING, channel_id):
            where = "" if channel_id == _UNKNOWN_ID else f" in the channel {channel_id!r}"
            name = f"server = {as_toml(server.id)}"
            yield (
                f"anyone{where} can wake the agent, and so have it use its tools. To choose who, "
                "put these before your other rules:\n"
                f'[[wake]]\n{name}\nauthor = ["AUTHOR_ID"]\ntags = ["chat:addressed"]\n'
                f'action = "now"\n[[wake]]\n{name}\nauthor = "*"\naction = "never"\n'
                f'[[wake]]\n{name}\nchannel = "*"\naction = "never"'
            )
            return


def about_send_tool_rows(
    server: Server, table: SendTable, operator_rules: Sequence[SendToolRule]
) -> Iterator[str]:
    """Warns of send-tool rows that name a tool or a text argument that the server lacks."""
    for tool in server.tools:
        row, declared = table.find(tool.name, server.id), tool.inputSchema.get("properties")
        declared = declared if isinstance(declared, dict) else {}
        if row and (declared or tool.inputSchema.get("additionalProperties") is False):
            words = row.tool.words
            missing = [key for key in words if not takes_text(declared.get(key))]
            # A plugin may list the argument names of several versions of its server, so its
            # send-tool row is wrong only if the tool takes none of them.
            if missing and (len(missing) == len(words) or row.source == "operator"):
                yield (
                    f"the row for {tool.name}, from {row.source}, names "
                    f"{' and '.join(map(repr, missing))}, but the tool takes no such text "
                    f"argument{suggestion(missing[0], declared.keys() - set(missing))}"
                )
    names = [tool.name for tool in server.tools]
    for rule in operator_rules:
        is_listed = rule.name.removeprefix(f"{server.id}--") in names
        if rule.server == server.id and not is_listed:
            hint = suggestion(rule.name, names, list_all=False)
            yield f"there is a row for {rule.name}, but the server lists no such tool{hint}"


def about_undeclared_send_tools(server: Server) -> Iterator[str]:
    """Warns of tools that seem to post messages but have no send-tool row, and suggests rows."""
    if rows := undeclared_send_tools(server):
        tables = (("[[send_tools]]", *settings_of(server.id, row)) for row in rows)
        yield "\n".join((f"{undeclared_problem(rows)}:", *map("\n".join, tables)))
