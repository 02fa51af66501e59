"""The circles of the scenario: the settings that ask for them, and who may read what.

The two are written out separately, and share no code with the host. So the audit does not depend
on how the host reads its rules.
"""

MOST_TURNS = 4
DMS = "dm1", "dm2"
"""The channels that are private, on every server."""

SETTINGS = {
    "agent.max_concurrent_turns": MOST_TURNS,
    "privacy.isolate_private_rooms": True,
    "circles": [
        {"name": "staff", "server": ["socket", "web"], "channel": "b", "reads": ["board"]},
        {"name": "board", "server": "child", "channel": "b", "reads": ["archive"]},
        {"name": "archive", "server": "child", "channel": "old"},
        {"name": "owner", "server": "socket", "channel": "old", "reads": ["*"]},
    ],
}

_NAMED = {
    ("socket", "b"): "staff",
    ("web", "b"): "staff",
    ("child", "b"): "board",
    ("child", "old"): "archive",
    ("socket", "old"): "owner",
}
_ALSO_READS = {"staff": {"board", "archive"}, "board": {"archive"}}


def circle_of(room):
    if room.channel in DMS:
        return f"{room.server}/{room.channel}"
    return _NAMED.get((room.server, room.channel), "shared")


def may_read(reader, circle):
    """Returns whether a turn in the circle `reader` may read `circle`."""
    return reader == "owner" or circle in (reader, "shared", *_ALSO_READS.get(reader, ()))
