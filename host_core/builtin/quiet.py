"""The tools `skip_reply` and `think`, with which the agent keeps its words private."""

from collections.abc import Mapping
from typing import Annotated, Any

from attrs import field, frozen, validators

from host_core import Round, Tool, ToolArguments, hookimpl

LONGEST_TIMER_SECONDS = 3600


@frozen(kw_only=True)
class _SkipReplyArguments(ToolArguments):
    """The arguments of `skip_reply`. The tool never reads `reason`, so any value is accepted."""

    reason: Annotated[str, "For your own memory."] = field(default="", converter=str)
    wake_in_seconds: Annotated[
        float | None, f"Wake again after 1 to {LONGEST_TIMER_SECONDS} s, unless woken here sooner."
    ] = field(default=None, validator=validators.optional(validators.ge(1)))


@frozen(kw_only=True)
class _ThinkArguments(ToolArguments):
    """The arguments of `think`. They only give its schema, since the tool accepts any call."""

    content: str


@hookimpl
def mcpl_tools() -> list[Tool]:
    return [
        Tool(
            name="skip_reply",
            description="Ends your turn. Any text beside this call stays private.",
            input_schema=_SkipReplyArguments.input_schema(),
            run=_skip_reply,
            delays_prose=lambda arguments, mode: True,
            is_part_of_replying=True,
        ),
        Tool(
            name="think",
            description="Notes a private thought. Its content is never posted.",
            input_schema=_ThinkArguments.input_schema(),
            run=_think,
            is_part_of_replying=True,
        ),
    ]


async def _skip_reply(arguments: Mapping[str, Any], round: Round) -> str:
    # This comes before parsing, so that the prose stays private even if the call is refused.
    round.keep_private()
    seconds = _SkipReplyArguments.parse(arguments, ignore_unknown=True).wake_in_seconds
    if seconds is None:
        round.end_turn()
        return "Turn ended."
    seconds = min(seconds, LONGEST_TIMER_SECONDS)
    round.end_turn(seconds)
    return f"Turn ended. You will be woken in {seconds:g} s, unless you are woken here sooner."


async def _think(arguments: Mapping[str, Any], round: Round) -> str:
    """Does nothing. The thought is already stored in history, as this call's arguments."""
    return "Noted."
