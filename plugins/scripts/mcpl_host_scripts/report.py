"""What happened in one script, and how the model is told."""

from collections import Counter
from itertools import groupby

from attrs import define, field

ANSWERED, FAILED, CUT_SHORT = "answered", "failed", "cut short"
LISTED_LINES = 30


@define
class Call:
    name: str
    outcome: str = CUT_SHORT
    detail: str = "it may or may not have taken effect"


@define
class Report:
    output: list[str] = field(factory=list)
    calls: list[Call] = field(factory=list)
    failure: str | None = None
    unawaited: str = ""
    written: frozenset[str] = frozenset()
    """The tools in its code. A helper that nobody awaits leaves no other trace of its calls."""

    @property
    def text(self) -> str:
        """What went wrong comes first, since the host clips a long result at its end."""
        notes = [self.failure] if self.failure else []
        if self.unawaited:
            notes.append(f"Never awaited, so not made: calls of {self.unawaited}.")
        if not notes and (unreached := self.written - {call.name for call in self.calls}):
            names = shortened(", ".join(sorted(unreached)), 500)
            notes.append(f"In the code, but never called: {names}.")
        if self.failure or any(call.outcome != ANSWERED for call in self.calls):
            notes += (
                ["Tool calls:", *_listed(self.calls)] if self.calls else ["No tool was called."]
            )
        output = "".join(self.output).removesuffix("\n")
        if notes:
            return "\n".join([*notes, "Output:", output] if output else notes)
        if output.strip():
            return output
        return f"The script ended with no output. Tool calls answered: {len(self.calls)}."


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def _listed(calls: list[Call]) -> list[str]:
    """Like calls in a row share a line. If there are still too many, the first are counted."""
    lines, first = [], 1
    for call, alike in groupby(calls):
        last = first + len(list(alike)) - 1
        numbers = f"{first}-{last}" if last > first else f"{first}"
        detail = f": {call.detail}" if call.detail else ""
        lines.append((first, f"{numbers}. {call.name} {call.outcome}{detail}"))
        first = last + 1
    listed = lines[-LISTED_LINES:]
    earlier = Counter(f"{call.name} {call.outcome}" for call in calls[: listed[0][0] - 1])
    counts = ", ".join(f"{kind} ({count})" for kind, count in earlier.items())
    counted = [f"1-{earlier.total()}. {shortened(counts, 1000)}"] if earlier else []
    return [*counted, *(line for _, line in listed)]
