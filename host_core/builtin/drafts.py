"""The tool `drafts`, with which the agent lists, reads, resends and dismisses its drafts."""

import json
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from attrs import field, frozen

from host_core import Draft, Place, Round, RoutingMode, Tool, ToolArguments, ToolError, hookimpl
from host_core.builtin.channels import AtRoot, ThreadId, describe_delivery, with_thread

PAGE_SIZE = 10
MAX_IDS = 20
PREVIEW_CHARACTERS = 80


def _offset(value: object) -> int:
    if type(value) is not int:
        raise ValueError("offset must be a whole number")
    if not 0 <= value < 1 << 32:
        raise ValueError("offset is out of range")
    return value


@frozen(kw_only=True)
class _Arguments(ToolArguments):
    """The argument that every call has. Each action has a subclass, and refuses the others'."""

    action: Literal["list", "read", "resend", "dismiss"]


@frozen(kw_only=True)
class _ListArguments(_Arguments):
    """The arguments of `list`."""

    offset: Annotated[int, "For list."] = field(default=0, converter=_offset)


@frozen(kw_only=True)
class _IdArguments(_Arguments):
    """The arguments of `read` and `dismiss`."""

    draftIds: list[str]

    def __attrs_post_init__(self) -> None:
        if not 1 <= len(self.draftIds) <= MAX_IDS:
            raise ValueError(f"draftIds must list 1 to {MAX_IDS} ids")


@frozen(kw_only=True)
class _ResendArguments(_IdArguments):
    """The arguments of `resend`."""

    destination: Annotated[
        str | None, "For resend: a channel's id or label. By default, where it was going."
    ] = None
    confirmDuplicate: Annotated[bool, "Resend what may have been posted."] = False
    threadId: ThreadId | None = None
    atRoot: AtRoot = False


@hookimpl
def mcpl_tools() -> list[Tool]:
    # The schema offers the arguments of every action, and requires only `action`.
    schema = _Arguments.input_schema()
    for each in _ResendArguments, _ListArguments:
        schema["properties"] |= each.input_schema()["properties"]
    description = (
        "Your words that were not posted, or may not have been. None is sent unless you ask."
    )
    return [
        Tool(
            name="drafts",
            description=description,
            input_schema=schema,
            run=_run,
            delays_prose=_delays_prose,
            sends=True,
        )
    ]


def _delays_prose(arguments: Mapping[str, Any], mode: RoutingMode) -> bool:
    """Makes the round's prose wait for a call that changes a draft.

    It waits in every routing mode, so that prose with `{{unsent}}` sees what became of the draft.
    """
    return arguments.get("action") in ("resend", "dismiss")


async def _run(arguments: Mapping[str, Any], round: Round) -> str:
    match _Arguments.parse(arguments, ignore_unknown=True).action:
        case "list":
            return await _list(_ListArguments.parse(arguments), round)
        case "read":
            return await _read(_IdArguments.parse(arguments), round)
        case "resend":
            return await _resend(_ResendArguments.parse(arguments), round)
        case "dismiss":
            return await _dismiss(_IdArguments.parse(arguments), round)


async def _list(call: _ListArguments, round: Round) -> str:
    found = await round.drafts.unsettled(PAGE_SIZE + 1, call.offset)
    page = [
        _summary(draft) | {"preview": draft.text[:PREVIEW_CHARACTERS]}
        for draft in found[:PAGE_SIZE]
    ]
    more = {"nextOffset": call.offset + PAGE_SIZE} if len(found) > PAGE_SIZE else {}
    return json.dumps({"drafts": page, **more}, ensure_ascii=False)


async def _read(call: _IdArguments, round: Round) -> str:
    found = [_summary(draft) | {"text": draft.text} for draft in await _load(call, round)]
    return json.dumps(found, ensure_ascii=False)


async def _dismiss(call: _IdArguments, round: Round) -> str:
    drafts = await _load(call, round)
    for draft in drafts:
        await round.drafts.dismiss(draft.id)
    return f"Dismissed {', '.join(draft.id for draft in drafts)}."


async def _resend(call: _ResendArguments, round: Round) -> str:
    """Resends the drafts in the order given, and stops at the first that fails."""
    lines = []
    for draft in await _load(call, round):
        try:
            lines.append(f"{draft.id}: {await _resend_one(draft, call, round)}")
        except ToolError as error:
            raise ToolError("\n".join([*lines, f"{draft.id}: {error}"])) from None
    return "\n".join(lines)


async def _resend_one(draft: Draft, call: _ResendArguments, round: Round) -> str:
    """Resends a draft. If the words may be posted already, the error says how to insist."""
    if fate := {"delivered": "posted", "queued": "in the outbox"}.get(draft.state):
        return f"Already {fate}, so not sent again."
    place = with_thread(_destination(draft, call.destination, round), call.threadId, call.atRoot)
    # If `resend` refuses, the draft's state decides the hint. Otherwise the delivery does.
    is_uncertain = draft.state == "unconfirmed"
    try:
        delivery = await round.resend(draft.id, place, risk_repeat=call.confirmDuplicate)
        is_uncertain = delivery.is_uncertain
        return describe_delivery(delivery)
    except ToolError as error:
        hint = " To risk a repeat, set confirmDuplicate." if is_uncertain else ""
        raise ToolError(f"{error}{hint}") from None


def _destination(draft: Draft, target: str | None, round: Round) -> Place:
    """Returns where to resend a draft. It keeps its thread if `target` names its own channel."""
    if target is None:
        if draft.place is None:
            raise ToolError("it was going nowhere, so destination is needed")
        return draft.place
    place = round.resolve(target)
    return draft.place if draft.place and draft.place.destination == place.destination else place


async def _load(call: _IdArguments, round: Round) -> list[Draft]:
    """Loads each named draft once. One wrong id fails the call before anything is changed."""
    return [await round.drafts.get(each) for each in dict.fromkeys(call.draftIds)]


def _summary(draft: Draft) -> dict[str, str | None]:
    place = str(draft.place) if draft.place else None
    return {
        "id": draft.id,
        "state": draft.state,
        "reason": draft.reason,
        "for": place,
        "created": draft.created,
    }
