"""The tools with which the agent keeps things to itself."""

from host_core import Round, Tool, ToolError, hookimpl
from host_core.builtin.arguments import Arguments, schema, string

LONGEST_TIMER_SECONDS = 3600


@hookimpl
def mcpl_tools() -> list[Tool]:
    when = f"Wake again after 1 to {LONGEST_TIMER_SECONDS} s, unless woken sooner."
    timer = {"type": "number", "description": when}
    return [
        Tool(
            name="skip_reply",
            description="Ends your turn. Any text beside this call stays private.",
            input_schema=schema(reason=string("For your own memory."), wake_in_seconds=timer),
            run=_skip_reply,
            delays_prose=lambda arguments, mode: True,
        ),
        Tool(
            name="think",
            description="Notes a private thought. Its content is never posted.",
            input_schema=schema("content", content={"type": "string"}),
            run=_think,
        ),
    ]


async def _skip_reply(arguments: Arguments, round: Round) -> str:
    round.keep_private()  # Even if the call is then refused.
    seconds = arguments.get("wake_in_seconds")
    if seconds is None:
        round.end_turn()
        return "Turn ended."
    if type(seconds) not in (int, float) or not seconds >= 1:
        raise ToolError("wake_in_seconds must be a number, 1 or more")
    seconds = min(seconds, LONGEST_TIMER_SECONDS)
    round.end_turn(seconds)
    return f"Turn ended. You will be woken in {seconds:g} s, unless something wakes you sooner."


async def _think(arguments: Arguments, round: Round) -> str:
    return "Noted."
