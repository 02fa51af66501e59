"""Finds the one channel that a name means. It never guesses."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from host_core.values.errors import UnknownTarget
from host_core.values.places import Channel, Destination

MAX_CANDIDATES = 8


def resolve(target: str, channels: Collection[Channel], home: Destination | None = None) -> Channel:
    """The id of `home`, the turn's own channel, means that channel whoever else registers it."""
    if len(found := matching(target, channels, home)) == 1:
        return found[0]
    if found:
        raise UnknownTarget(f"{target!r} is ambiguous. It could be {_listed(found)}")
    if home and target == home.channel_id:
        raise UnknownTarget(f"{home} is not registered now")
    wanted = _plain(target.lstrip("@"))
    near = [channel for channel in channels if wanted and wanted in channel.label.casefold()]
    near = near or (list(channels) if len(channels) <= MAX_CANDIDATES else [])
    hint = f". Candidates: {_listed(near)}" if near else ""
    raise UnknownTarget(f"no channel is called {target!r}{hint}")


def matching(
    target: str, channels: Collection[Channel], home: Destination | None = None
) -> list[Channel]:
    """The first rule that matches anything decides."""
    matches = ([each for each in channels if rule(each)] for rule in _rules(target, home))
    return next(filter(None, matches), [])


def _rules(target: str, home: Destination | None) -> Iterator[Callable[[Channel], bool]]:
    if home and target == home.channel_id:
        yield lambda channel: channel.destination == home
        return
    yield lambda channel: target in (channel.id, qualified(channel))
    yield lambda channel: channel.platform_id == target
    if mention := re.fullmatch(r"<@!?([^>]+)>", target):
        yield lambda channel: _recipient(channel, "recipientId") == mention[1]
    elif target.startswith("@"):
        yield lambda channel: _person(channel) == target[1:].casefold()
    if name := _plain(target):
        yield lambda channel: _plain(channel.label) == name
        yield lambda channel: _plain(re.sub(r"\([^()]*\)$", "", channel.label)) == name


def qualified(channel: Channel) -> str:
    """A way to write a channel. Two can share one, and are then reported as ambiguous."""
    return f"{channel.server_id}:{channel.id}"


def _plain(label: str) -> str:
    return label.strip().removeprefix("#").casefold()


def _is_dm(channel: Channel) -> bool:
    marked = channel.metadata.get("channelType") == "dm"
    return marked or channel.label.startswith("DM: ") or ":dm:" in channel.id


def _recipient(channel: Channel, key: str) -> str | None:
    value = channel.metadata.get(key)
    return str(value) if value is not None and _is_dm(channel) else None


def _person(channel: Channel) -> str | None:
    name = _recipient(channel, "recipientName") or channel.label.removeprefix("DM: ")
    return name.removeprefix("@").casefold() if name and _is_dm(channel) else None


def _listed(channels: Sequence[Channel]) -> str:
    shown = [f"{qualified(each)} ({each.label!r})" for each in channels[:MAX_CANDIDATES]]
    more = len(channels) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
