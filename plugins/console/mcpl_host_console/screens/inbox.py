"""The Inbox screen: requests for approval, drafts and the outbox."""

from host_core import Approval, Draft, Status
from mcpl_host_console.parameters import BadRequest, matches, paged
from mcpl_host_console.screens.rooms import rooms_matching
from mcpl_host_console.views import Notice, Submission, Values, Visit, notice_of


def pending(status: Status) -> list[Approval]:
    return [each for each in status.approvals if each.state == "pending"]


def open_drafts(status: Status) -> list[Draft]:
    """Returns the drafts, except those that are shown as requests for approval."""
    requested = {each.draft_id for each in status.approvals}
    return [each for each in status.drafts if each.id not in requested]


async def show(visit: Visit) -> Values:
    status, query, name = visit.status, visit.query, visit.directory.name
    approvals, drafts, outbox = list(status.approvals), open_drafts(status), list(status.outbox)
    if wanted := query.text("q"):
        approvals = [
            a for a in approvals if matches(wanted, a.id, a.draft_id, a.tool, a.text, name(a.place))
        ]
        drafts = [d for d in drafts if matches(wanted, d.id, d.text, d.reason, name(d.place))]
        outbox = [post for post in outbox if matches(wanted, post.text, name(post.place))]
    return {
        "approvals": paged(approvals, query, 20, "approvals"),
        "drafts": paged(drafts, query, 20, "drafts"),
        "outbox": paged(outbox, query, 20, "outbox"),
    }


async def show_draft(visit: Visit) -> Values:
    """Shows one draft, with a choice of the room to send it to."""
    draft_id = visit.query.required("id")
    if not (draft := next((each for each in visit.status.drafts if each.id == draft_id), None)):
        raise BadRequest("There is no such draft. It may have been sent or dismissed.", 404)
    rooms = [r for r in rooms_matching(visit.directory, visit.query.text("q")) if r.channel_id]
    return {"draft": draft, "rooms": paged(rooms, visit.query, 12)}


async def approve(submission: Submission) -> Notice:
    approval = await submission.control.approve(submission.query.required("id"))
    return Notice(f"Request {approval.id} is approved. The host carries it out as soon as it can.")


async def deny(submission: Submission) -> Notice:
    approval = await submission.control.deny(submission.query.required("id"))
    return Notice(f"Request {approval.id} is denied.")


async def send(submission: Submission) -> Notice:
    draft_id, form = submission.query.required("id"), submission.form
    to, risk_repeat = form.nested_place("to"), bool(form.text("risk_repeat"))
    draft = next((each for each in await submission.control.drafts() if each.id == draft_id), None)
    if draft and not (to or draft.place):
        raise BadRequest("This draft has no room. Choose one for it.")
    if draft and draft.state == "unconfirmed" and not risk_repeat:
        raise BadRequest("This draft may have been posted. Confirm that it may appear twice.")
    return notice_of(await submission.control.send_draft(draft_id, to, risk_repeat=risk_repeat))


async def dismiss(submission: Submission) -> Notice:
    draft = await submission.control.dismiss_draft(submission.query.required("id"))
    if draft.state == "dismissed":
        return Notice("The draft is dismissed.")
    return Notice(f"The draft was not dismissed, because it is {draft.state}.", "warn")
