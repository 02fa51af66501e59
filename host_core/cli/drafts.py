"""`mcpl-host drafts`: lists the open drafts, and sends or dismisses one."""

from collections.abc import Iterable
from pathlib import Path

from host_core.cli import output
from host_core.cli.steering import PlaceOptions, report_delivery, with_control
from host_core.clock import to_the_second
from host_core.control.encoding import to_json
from host_core.values.control import Control
from host_core.values.errors import HostError
from host_core.values.speech import Delivery, Draft


def drafts(path: Path, *, as_json: bool) -> None:
    found = with_control(path, lambda control: control.drafts())
    if as_json:
        output.json_array(map(to_json, found))
    elif found:
        print_drafts(found)
    else:
        output.line("No open drafts.")


def send(path: Path, draft_id: str, options: PlaceOptions, *, force: bool, as_json: bool) -> None:
    async def send_draft(control: Control) -> Delivery:
        draft = next((each for each in await control.drafts() if each.id == draft_id), None)
        if draft and draft.state == "unconfirmed" and not force:
            raise HostError(f"draft {draft_id} may have been posted. To risk a repeat, add --force")
        was_going_to = draft.place if draft else None
        to = await options.resolve(control, was_going_to) if options.are_given else None
        return await control.send_draft(draft_id, to, risk_repeat=force)

    report_delivery(with_control(path, send_draft), as_json=as_json)


def dismiss(path: Path, draft_id: str, *, as_json: bool) -> None:
    draft = with_control(path, lambda control: control.dismiss_draft(draft_id))
    if as_json:
        output.json(to_json(draft))
    else:
        is_posted = draft.state == "delivered"
        output.line(
            f"Draft {draft.id} {'had been posted already' if is_posted else 'is dismissed'}."
        )


def print_drafts(found: Iterable[Draft], title: str = "") -> None:
    rows = (
        (f"{d.id}\n{d.state}\n{to_the_second(d.created)}", str(d.place or ""), d.reason, d.text)
        for d in found
    )
    output.table(("Draft", "For", "Why", "Text"), rows, title)
