"""The four routing modes."""

from attrs import evolve

from host_core import (
    Hold,
    Pin,
    Place,
    Private,
    Routing,
    RoutingMode,
    Say,
    Segment,
    UnknownTarget,
    hookimpl,
)
from host_core.builtin import envelopes

Step = Say | Hold | Private

PRIVATE_TARGET = "skip_reply"
UNSENT = "{{unsent}}"

_AT_THE_PLACE = "What you write outside a tool call is posted in the conversation that you answer."
_SILENCING = "Once a send tool has spoken somewhere in a turn, your text for there is held back."


def _grammar(marker: str) -> str:
    return (
        f"A line that starts with {marker}TARGET sends what follows to that channel, and so does "
        "later text in the turn. TARGET is one word: a channel's id, #label, or @name for a "
        f"direct message. {marker}{PRIVATE_TARGET} keeps what follows private. A lone ! after the "
        f"target gives you another turn. If words bounce, write {marker}TARGET {UNSENT} to send "
        "them again."
    )


@hookimpl
def mcpl_routing_modes() -> list[RoutingMode]:
    return [
        RoutingMode(name="locus", instructions=f"{_AT_THE_PLACE} {_SILENCING}"),
        RoutingMode(name="hybrid", instructions=f"{_AT_THE_PLACE} {_grammar('>>>')} {_SILENCING}"),
        RoutingMode(
            name="explicit",
            instructions=f"Your text is posted only where you address it. {_grammar('>>')}",
            sends_silence=False,
        ),
        RoutingMode(
            name="disabled",
            instructions="What you write outside a tool call is private. To speak, use a tool.",
            sends_silence=False,
            speaks=False,
        ),
    ]


@hookimpl
def mcpl_route(segment: Segment) -> Routing | None:
    match segment.mode:
        case "locus":
            return Routing((_at_the_place(segment.text, segment),))
        case "disabled":
            return Routing((Private(segment.text),))
        case "explicit" | "hybrid":
            return _by_envelopes(segment)
    return None


def _at_the_place(text: str, segment: Segment) -> Step:
    return Say(text, segment.place) if segment.place else Hold(text, "this turn has no channel")


def _by_envelopes(segment: Segment) -> Routing:
    explicit = segment.mode == "explicit"
    steps: list[Step] = []
    pin, again = segment.pin, False
    for envelope in envelopes.split(
        segment.text, envelopes.EXPLICIT if explicit else envelopes.HYBRID
    ):
        if envelope.target is not None:
            step, new_pin = _addressed(envelope.target, envelope.body, segment)
            # In explicit routing, a private aside leaves the pin where it was.
            pin = pin if explicit and new_pin == "private" else new_pin
            again |= envelope.again and new_pin != "lost"
            if step.text:
                steps.append(_with_unsent(step, segment))
        elif envelope.body and explicit:
            steps.append(_with_unsent(_unaddressed_explicit(envelope.body, segment), segment))
        elif envelope.body:
            steps.append(_unaddressed_hybrid(envelope.body, segment))
    return Routing(tuple(steps), pin, again)


def _addressed(target: str, body: str, segment: Segment) -> tuple[Step, Pin]:
    if target == PRIVATE_TARGET:
        return Private(body), "private"
    try:
        place = segment.resolve(target)
    except UnknownTarget as error:
        reason = str(error) if target else "the marker names no target"
        # With no body, any words are in what was taken for a target: kept, but not as UNSENT.
        return Hold(body or target, reason, bounce=bool(body)), "lost"
    return Say(body, place, addressed=True), place


def _unaddressed_explicit(text: str, segment: Segment) -> Step:
    if isinstance(segment.pin, Place):
        return Say(text, segment.pin, addressed=True)
    # With no channel there is no asker, and a note to oneself is not worth a wake.
    reason = f"they have no target. Write >>TARGET {UNSENT} to send them"
    if segment.place is None:
        return Hold(text, "they have no target")
    return Hold(text, reason, bounce=True)


def _unaddressed_hybrid(text: str, segment: Segment) -> Step:
    """Words meant for somewhere else never fall back to the turn's place."""
    if segment.pin == "private":
        return Private(text)
    if segment.pin == "lost" or segment.pin_failed:
        return Hold(text, "your last >>> target failed, so they have nowhere to go")
    return (
        Say(text, segment.pin) if isinstance(segment.pin, Place) else _at_the_place(text, segment)
    )


def _with_unsent(step: Step, segment: Segment) -> Step:
    unsent = segment.unsent.text if segment.unsent else ""
    if (text := envelopes.replace_outside_fences(step.text, UNSENT, unsent)) == step.text:
        return step
    if segment.unsent:
        return evolve(step, text=text, draft_id=segment.unsent.id)
    if isinstance(step, Say):
        return Hold(step.text, f"there is no bounced draft for {UNSENT} to stand for", bounce=True)
    return step
