"""`mcpl-host why`: prints what happened to one incoming message."""

from pathlib import Path

from host_core.cli import output
from host_core.cli.steering import with_control
from host_core.control.encoding import to_json
from host_core.control.lookup import NEVER_STORED


def why(path: Path, name: str | None, *, as_json: bool) -> None:
    """Explains the message that `name` matches, or else the latest that got no reply."""
    found = with_control(path, lambda control: control.why(name))
    if as_json:
        output.json(to_json(found))
    elif found:
        output.table(("Step", "What"), ((step.name, step.text) for step in found.steps))
        output.line(f"\n{found.verdict}")
    else:
        output.line(f"No stored message is without a reply. {NEVER_STORED}.")
    if found and found.hint:
        output.line(found.hint, stderr=True)
