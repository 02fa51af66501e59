"""Resolves a target, which is a channel's id or name as the model wrote it, to one channel.

An ambiguous target is an error. The host never guesses.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

from host_core.values.errors import UnknownTarget
from host_core.values.places import Channel, Destination

MAX_CANDIDATES = 8

_MENTION = re.compile(r"<@!?([^>]+)>")


class NameIndex:
    """An index of one server's channels by every name that they have.

    It only narrows down the candidates, so that `resolve` need not scan thousands of channels.
    """

    def __init__(self, channels: Iterable[Channel]) -> None:
        self._ids: dict[str, list[str]] = {}
        for channel in channels:
            ids = channel.id, qualified(channel), channel.platform_id
            person = _recipient(channel, "recipientId"), _person(channel)
            for name in filter(None, {*ids, *person, _plain(channel.label), _short(channel)}):
                self._ids.setdefault(name, []).append(channel.id)

    def ids_for(self, target: str) -> Iterable[str]:
        mention = _MENTION.fullmatch(target)
        names = target, mention[1] if mention else "", target[1:].casefold(), _plain(target)
        return dict.fromkeys(each for name in names for each in self._ids.get(name, ()))


def resolve(
    target: str, channels: Collection[Channel], own_channel: Destination | None = None
) -> Channel:
    """Returns the one channel that a target means, or raises `UnknownTarget`.

    `own_channel` is the turn's own channel. Its id means that channel even if another server has
    the same id.
    """
    if len(found := matching(target, channels, own_channel)) == 1:
        return found[0]
    if found:
        raise UnknownTarget(f"{target!r} is ambiguous. It could be {_listed(found)}")
    if own_channel and target == own_channel.channel_id:
        raise UnknownTarget(f"{own_channel} is not registered now")
    wanted = _plain(target.lstrip("@"))
    near = [channel for channel in channels if wanted and wanted in channel.label.casefold()]
    near = near or (list(channels) if len(channels) <= MAX_CANDIDATES else [])
    hint = f". Candidates: {_listed(near)}" if near else ""
    raise UnknownTarget(f"no channel is called {target!r}{hint}")


def matching(
    target: str, channels: Collection[Channel], own_channel: Destination | None = None
) -> list[Channel]:
    """Returns the channels matched by the first rule that matches any."""
    matches = ([each for each in channels if rule(each)] for rule in _rules(target, own_channel))
    return next(filter(None, matches), [])


def _rules(target: str, own_channel: Destination | None) -> Iterator[Callable[[Channel], bool]]:
    """Yields the ways to match a target, the most exact first."""
    if own_channel and target == own_channel.channel_id:
        yield lambda channel: channel.destination == own_channel
        return
    yield lambda channel: target in (channel.id, qualified(channel))
    yield lambda channel: channel.platform_id == target
    if mention := _MENTION.fullmatch(target):
        yield lambda channel: _recipient(channel, "recipientId") == mention[1]
    elif target.startswith("@"):
        yield lambda channel: _person(channel) == target[1:].casefold()
    if name := _plain(target):
        yield lambda channel: _plain(channel.label) == name
        yield lambda channel: _short(channel) == name


def qualified(channel: Channel) -> str:
    """Writes a channel as `SERVER:CHANNEL`. If two are written alike, the target is ambiguous."""
    return f"{channel.server_id}:{channel.id}"


def _plain(label: str) -> str:
    return label.strip().removeprefix("#").casefold()


def _short(channel: Channel) -> str:
    """Returns a channel's label without a suffix in parentheses."""
    return _plain(re.sub(r"\([^()]*\)$", "", channel.label))


def _is_dm(channel: Channel) -> bool:
    marked = channel.metadata.get("channelType") == "dm"
    return marked or channel.label.startswith("DM: ") or ":dm:" in channel.id


def _recipient(channel: Channel, key: str) -> str | None:
    value = channel.metadata.get(key)
    return str(value) if value is not None and _is_dm(channel) else None


def _person(channel: Channel) -> str | None:
    """Returns the name of the other person in a direct message."""
    name = _recipient(channel, "recipientName") or channel.label.removeprefix("DM: ")
    return name.removeprefix("@").casefold() if name and _is_dm(channel) else None


def _listed(channels: Sequence[Channel]) -> str:
    shown = [f"{qualified(each)} ({each.label!r})" for each in channels[:MAX_CANDIDATES]]
    more = len(channels) - len(shown)
    return ", ".join(shown) + (f" and {more} more" if more else "")
