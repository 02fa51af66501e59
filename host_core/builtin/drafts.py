"""The tool with which the agent lists, reads, resends and dismisses its drafts."""

import json

from host_core import Draft, Place, Round, RoutingMode, Tool, ToolError, hookimpl
from host_core.builtin.arguments import Arguments, only, optional, required, schema, string
from host_core.builtin.channels import THREAD, in_thread
from host_core.builtin.receipts import receipt

PAGE = 10
MAX_IDS = 20
PREVIEW = 80


@hookimpl
def mcpl_tools() -> list[Tool]:
    input_schema = schema(
        "action",
        action={"type": "string", "enum": list(_ACTIONS)},
        draftIds={"type": "array", "items": {"type": "string"}},
        destination=string("For resend: a channel's id or label. By default, where it was going."),
        confirmDuplicate={"type": "boolean", "description": "Resend what may have been posted."},
        offset={"type": "integer", "description": "For list."},
        **THREAD,
    )
    description = (
        "Your words that were not posted, or may not have been. None is sent unless you ask."
    )
    return [
        Tool(
            name="drafts",
            description=description,
            input_schema=input_schema,
            run=_run,
            delays_prose=_delays_prose,
            sends=True,
        )
    ]


def _delays_prose(arguments: Arguments, mode: RoutingMode) -> bool:
    # In any mode, so that prose using {{unsent}} sees what became of the draft.
    return arguments.get("action") in ("resend", "dismiss")


async def _run(arguments: Arguments, round: Round) -> str:
    if (action := required(arguments, "action", str)) not in _ACTIONS:
        raise ToolError(f"action must be one of {', '.join(_ACTIONS)}")
    return await _ACTIONS[action](arguments, round)


async def _list(arguments: Arguments, round: Round) -> str:
    only(arguments, "action", "offset")
    offset = optional(arguments, "offset", int) or 0
    if not 0 <= offset < 1 << 32:
        raise ToolError("offset is out of range")
    found = await round.drafts.unsettled(PAGE + 1, offset)
    page = [_summary(draft) | {"preview": draft.text[:PREVIEW]} for draft in found[:PAGE]]
    more = {"nextOffset": offset + PAGE} if len(found) > PAGE else {}
    return json.dumps({"drafts": page, **more}, ensure_ascii=False)


async def _read(arguments: Arguments, round: Round) -> str:
    only(arguments, "action", "draftIds")
    found = [_summary(draft) | {"text": draft.text} for draft in await _named(arguments, round)]
    return json.dumps(found, ensure_ascii=False)


async def _dismiss(arguments: Arguments, round: Round) -> str:
    only(arguments, "action", "draftIds")
    named = await _named(arguments, round)
    for draft in named:
        await round.drafts.dismiss(draft.id)
    return f"Dismissed {', '.join(draft.id for draft in named)}."


async def _resend(arguments: Arguments, round: Round) -> str:
    """In order, and no further than the first that is not delivered."""
    only(arguments, "action", "draftIds", "destination", "confirmDuplicate", *THREAD)
    confirmed = optional(arguments, "confirmDuplicate", bool) or False
    lines = []
    for draft in await _named(arguments, round):
        if fate := {"delivered": "posted", "queued": "in the outbox"}.get(draft.state):
            lines.append(f"{draft.id}: Already {fate}, so not sent again.")
            continue
        try:
            place = in_thread(_destination(draft, arguments, round), arguments)
            delivery = await round.resend(draft.id, place, risk_repeat=confirmed)
            lines.append(f"{draft.id}: {receipt(delivery)}")
        except ToolError as error:
            hint = " To risk a repeat, set confirmDuplicate." if "may " in str(error) else ""
            raise ToolError("\n".join([*lines, f"{draft.id}: {error}{hint}"])) from None
    return "\n".join(lines)


def _destination(draft: Draft, arguments: Arguments, round: Round) -> Place:
    """Naming a draft's own channel keeps its thread."""
    if (target := optional(arguments, "destination", str)) is None:
        if draft.place is None:
            raise ToolError("it was going nowhere, so destination is needed")
        return draft.place
    place = round.resolve(target)
    return draft.place if draft.place and draft.place.destination == place.destination else place


async def _named(arguments: Arguments, round: Round) -> list[Draft]:
    ids = required(arguments, "draftIds", list)
    if not 1 <= len(ids) <= MAX_IDS or not all(isinstance(each, str) for each in ids):
        raise ToolError(f"draftIds must list 1 to {MAX_IDS} ids")
    return [await round.drafts.get(each) for each in dict.fromkeys(ids)]


def _summary(draft: Draft) -> dict[str, str | None]:
    place = str(draft.place) if draft.place else None
    return {
        "id": draft.id,
        "state": draft.state,
        "reason": draft.reason,
        "for": place,
        "created": draft.created,
    }


_ACTIONS = {"list": _list, "read": _read, "resend": _resend, "dismiss": _dismiss}
