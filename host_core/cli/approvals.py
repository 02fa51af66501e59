"""`mcpl-host approvals`, `approve` and `deny`: list the open requests, and answer one."""

import json
from pathlib import Path

from host_core.access.people import describe
from host_core.cli import output
from host_core.cli.steering import steer, with_control
from host_core.clock import to_the_second
from host_core.control.encoding import to_json
from host_core.values.access import Approval


def approvals(path: Path, *, as_json: bool) -> None:
    found = with_control(path, lambda control: control.approvals())
    if as_json:
        output.json_array(map(to_json, found))
    elif found:
        output.table(("Request", "Asked by", "What"), map(_row, found))
    else:
        output.line("No request waits for approval.")


def answer(path: Path, approval_id: str, *, approves: bool, as_json: bool) -> None:
    done = steer(path, lambda control: (control.approve if approves else control.deny)(approval_id))
    if as_json:
        output.json(to_json(done))
    else:
        output.line(f"Request {done.id} is {done.state}: {_what(done)}")


def _row(approval: Approval) -> tuple[str, str, str]:
    people = [describe(each, with_name=True) for each in approval.people]
    people += [describe("unverified")] if approval.has_unverified_author else []
    return (
        f"{approval.id}\n{approval.required_by}\nuntil {to_the_second(approval.expires)}",
        "\n".join([*(people or [describe("operator")]), f"in {approval.place or 'no channel'}"]),
        _what(approval),
    )


def _what(approval: Approval) -> str:
    """Returns the whole call or post, so that nothing is approved unseen."""
    given = json.dumps(approval.text if approval.to else approval.arguments, ensure_ascii=False)
    return f"post to {approval.to} {given}" if approval.to else f"{approval.tool} {given}"
