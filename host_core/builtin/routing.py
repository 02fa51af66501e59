"""The four routing modes, which decide where the model's prose is posted.

- `locus` posts it at the turn's place.
- `explicit` posts it only where a marker line, `>>TARGET`, addresses it.
- `hybrid` posts it at the turn's place until a marker line, `>>>TARGET`, addresses it elsewhere.
- `disabled` keeps it private.

A marker also sets the pin, which is where the turn's later unaddressed prose goes.
"""

import re
from collections import deque
from collections.abc import Iterator

from attrs import evolve, frozen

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

Step = Say | Hold | Private

PRIVATE_TARGET = "skip_reply"
UNSENT = "{{unsent}}"

_EXPLICIT_MARKER = re.compile(r"[ \t]*>>(?!>)(?P<target>\S+)")
_HYBRID_MARKER = re.compile(r"[ \t]*>>>[ \t]*(?P<target>\S*)")

_AGAIN = re.compile(r"[ \t]+!(?!\S)")
_FENCE = re.compile(r"[ \t]*(?:[-*+][ \t]+|\d+[.)][ \t]+)?(?:(`{3,})[^`]*|(~{3,}).*)$")

_AT_THE_PLACE = "What you write outside a tool call is posted in the conversation that you answer."
_SILENCING = "Once a send tool has spoken somewhere in a turn, your text for there is held back."


def _marker_rules(marker: str) -> str:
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
        RoutingMode(
            name="hybrid",
            instructions=f"{_AT_THE_PLACE} {_marker_rules('>>>')} {_SILENCING}",
        ),
        RoutingMode(
            name="explicit",
            instructions=f"Your text is posted only where you address it. {_marker_rules('>>')}",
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
            return _route_by_markers(segment)
    return None


def _at_the_place(text: str, segment: Segment) -> Step:
    return Say(text, segment.place) if segment.place else Hold(text, "this turn has no channel")


def _route_by_markers(segment: Segment) -> Routing:
    """Routes a segment in `explicit` or `hybrid` mode, one envelope at a time."""
    explicit = segment.mode == "explicit"
    steps: list[Step] = []
    pin, again = segment.pin, False
    for envelope in _split(segment.text, _EXPLICIT_MARKER if explicit else _HYBRID_MARKER):
        if envelope.target is not None:
            step, new_pin = _addressed(envelope.target, envelope.body, segment)
            # In explicit routing, a private passage leaves the pin where it was.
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
    """Returns the step for the text under a marker, and the pin that the marker sets."""
    if target == PRIVATE_TARGET:
        return Private(body), "private"
    try:
        place = segment.resolve(target)
    except UnknownTarget as error:
        reason = str(error) if target else "the marker names no target"
        # With no body, the supposed target may itself be the agent's words, so it is held. It
        # does not bounce, or it would replace the draft that {{unsent}} stands for.
        return Hold(body or target, reason, bounce=bool(body)), "lost"
    return Say(body, place, addressed=True), place


def _unaddressed_explicit(text: str, segment: Segment) -> Step:
    """Sends unaddressed text to the pin, or holds it if no place is pinned."""
    if isinstance(segment.pin, Place):
        return Say(text, segment.pin, addressed=True)
    if segment.place is None:
        # Nobody awaits an answer in a turn with no channel, so this is probably a note to self.
        # It does not bounce, since that would wake the agent again.
        return Hold(text, "they have no target")
    reason = f"they have no target. Write >>TARGET {UNSENT} to send them"
    return Hold(text, reason, bounce=True)


def _unaddressed_hybrid(text: str, segment: Segment) -> Step:
    """Sends unaddressed text to the pin, or to the turn's place if there is no pin.

    After a target has failed, the text is held. It was meant for somewhere else, so it must not
    fall back to the turn's place.
    """
    if segment.pin == "private":
        return Private(text)
    if segment.pin == "lost" or segment.pin_failed:
        return Hold(text, "your last >>> target failed, so they have nowhere to go")
    return (
        Say(text, segment.pin) if isinstance(segment.pin, Place) else _at_the_place(text, segment)
    )


def _with_unsent(step: Step, segment: Segment) -> Step:
    """Replaces `{{unsent}}` in a step's text with the words of the latest bounced draft."""
    unsent = segment.unsent.text if segment.unsent else ""
    if (text := _replace_outside_fences(step.text, UNSENT, unsent)) == step.text:
        return step
    if segment.unsent:
        return evolve(step, text=text, draft_id=segment.unsent.id)
    if isinstance(step, Say):
        return Hold(step.text, f"there is no bounced draft for {UNSENT} to stand for", bounce=True)
    return step


@frozen
class _Envelope:
    """The text from one marker line to the next.

    The text before the first marker has no `target`. `again` is true if a lone `!` follows the
    target, which asks for another turn.
    """

    target: str | None
    body: str
    again: bool = False


def _split(text: str, marker: re.Pattern[str]) -> Iterator[_Envelope]:
    """Splits prose at its marker lines. A marker inside a code fence is ordinary text."""
    target, again, fences = None, False, _FenceTracker(text)
    lines: list[str] = []
    for line in text.split("\n"):
        if not fences.open_fence and (found := marker.match(line)):
            yield _Envelope(target, "\n".join(lines).strip(), again)
            bang = _AGAIN.match(line, found.end())
            target, again, lines = found["target"], bool(bang), []
            line = line[(bang or found).end() :]
        lines.append(line)
        fences.advance(line)
    yield _Envelope(target, "\n".join(lines).strip(), again)


def _replace_outside_fences(text: str, old: str, new: str) -> str:
    lines, fences = [], _FenceTracker(text)
    for line in text.split("\n"):
        lines.append(line if fences.open_fence else line.replace(old, new))
        fences.advance(line)
    return "\n".join(lines)


class _FenceTracker:
    """Tracks which lines of a text are inside a code fence.

    Call `advance` with each line in order. `open_fence` is then the backticks or tildes of the
    fence that the next line is in, or None.
    """

    def __init__(self, text: str) -> None:
        self.open_fence: str | None = None
        self._remaining = deque(text.split("\n"))

    def advance(self, line: str) -> None:
        self._remaining.popleft()
        if self.open_fence is None:
            opens = _FENCE.match(line)
            self.open_fence = opens and (opens[1] or opens[2])
        elif line.rstrip().endswith(fence := self.open_fence):
            # Chat clients let a fence close at the end of a line of code. That counts here too,
            # unless an odd number of fences follows, in which case one of those is the real end.
            is_bare = not line.strip().strip(fence[0])
            if is_bare or sum(later.count(fence) for later in self._remaining) % 2 == 0:
                self.open_fence = None
