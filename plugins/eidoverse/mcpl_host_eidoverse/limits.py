"""What the world cuts or drops, while reporting it as sent."""

from typing import Any

from attrs import field, frozen, validators

from host_core import Limits, Pace, ToolCall

LONGEST_TEXT = 4000

# Listed this way round, so that a tool which a later build adds is paced. `walk_to` and `posture`
# are not here because they dismount a seated body, which is an action. A whisper is none, but the
# world also drops frames of any kind past 60 a second.
_NO_ACTIONS = frozenset(
    {
        *("look", "snapshot", "catch_up", "activity", "measure", "list_bans"),
        *("world_history", "world_debug", "list_library", "library_sheet", "library_preview"),
        *("face", "stop", "emote", "pose", "clear_pose", "animate", "ragdoll", "set_avatar"),
    }
)

_positive: Any = validators.gt(0)


@frozen(kw_only=True)
class Settings:
    """The table `[plugins.eidoverse]`. The defaults leave a margin inside 12 actions in 4 s."""

    pace_actions: int = field(default=10, validator=_positive)
    pace_seconds: float = field(default=4.5, validator=_positive)


def limits_for(call: ToolCall | None, settings: Settings) -> Limits:
    if call and call.server_tool in _NO_ACTIONS:
        return Limits()
    pace = Pace(settings.pace_actions, settings.pace_seconds)
    if call is None or call.server_tool in ("say", "whisper"):
        return Limits(length=LONGEST_TEXT, unit="utf-16", pace=pace)
    return Limits(pace=pace)
