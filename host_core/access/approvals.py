"""Follows a request for approval from the turn that asks to the wake that tells the outcome.

    pending -> approved -> running -> finished, or unknown after a crash
    pending or approved -> denied, expired or withdrawn

Each function that takes `db` is a transaction. A request is `running` on disk before its call is
made, and nothing leads back from there, so no call is made twice. It is settled in the transaction
that queues the wake, so the room is told exactly once.
"""

import logging
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from attrs import evolve, frozen

from host_core.access.people import People
from host_core.clock import HOUR_SECONDS
from host_core.config import CurrentConfig
from host_core.store import approvals, messages, turns, waiting
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Promise, Signal
from host_core.values.access import ApprovalState
from host_core.values.content import ToolCall, ToolResult
from host_core.values.errors import HostError
from host_core.values.events import ApprovalChanged
from host_core.values.inbound import ByKernel
from host_core.values.places import Place
from host_core.values.text import repair_surrogates
from host_core.values.turns import Person

log = logging.getLogger("mcpl_host.access")


MOST_FOR_ONE_PERSON = 5
"""How many requests one person can have pending. Those that they made in the last hour and that
were denied, expired or withdrawn count too.
"""

MOST_PENDING = 100
"""How many requests can be pending. Those of owners are counted apart from the others."""

START_SECONDS = 600
"""An approved call has at least this long to reach its server, even if it was about to expire."""

_DO_NOT_ASK_AGAIN = "Nothing was done. Do not ask again unless someone tells you to."
_OUTCOMES: dict[ApprovalState, str] = {
    "finished": "was approved. Its result follows. Do not repeat it.",
    "unknown": (
        "was approved, but the host stopped during the call. The outcome is unknown: it may or may "
        "not have taken effect, and it will not be made again."
    ),
    "denied": f"was denied. {_DO_NOT_ASK_AGAIN}",
    "expired": f"has expired. {_DO_NOT_ASK_AGAIN}",
}
_PAST: dict[ApprovalState, str] = {
    "denied": "has been denied",
    "expired": "has expired",
    "withdrawn": "has been withdrawn",
}


@frozen
class Asked:
    """What needs approval: a `call`, or posting `text` at `aim`, by a call or as prose."""

    turn: Turn
    required_by: str
    call: ToolCall | None
    text: str | None = None
    aim: Place | None = None

    def repeats(self, other: StoredApproval) -> bool:
        is_same_act = (self.text, self.aim) == (other.text, other.aim) and (
            self.aim is not None or _without_id(self.call) == _without_id(other.call)
        )
        is_same_asker = self.turn.place == other.place and {*self.turn.people} == {*other.people}
        return is_same_act and is_same_asker


def _without_id(call: ToolCall | None) -> ToolCall | None:
    return evolve(call, id="") if call else None


class Approvals:
    """Makes requests for a running host, and announces every change to one.

    `changes` counts those, and `changed` fires at each.
    """

    def __init__(
        self, current: CurrentConfig, people: People, store: Store, events: EventBus
    ) -> None:
        self._current = current
        self._people = people
        self._store = store
        self._events = events
        self.changes = 0
        self.changed = Signal()

    async def request(self, asked: Asked) -> str:
        """Stores a request, and returns what to tell the model."""
        added = self._store.submit(self.add, asked).then(lambda added: self.announce(added.new))
        return (await added.wait()).reason

    def add(self, db: Db, asked: Asked) -> "Added":
        """Stores a request, unless the same one is open already or there are too many."""
        same = (each for each in approvals.unsettled(db) if asked.repeats(each))
        if approval := next(same, None):
            return Added(_pending(approval), approval)
        if problem := self._too_many(db, asked.turn):
            return Added(
                f"it needs the owner's approval because of {asked.required_by}, but {problem}"
            )
        approval = StoredApproval(
            id=approvals.new_id(db),
            turn_id=asked.turn.id,
            place=asked.turn.place,
            people=asked.turn.people,
            call=asked.call,
            text=asked.text,
            aim=asked.aim,
            required_by=repair_surrogates(asked.required_by),
            created=db.now(),
            expires=db.now() + self._current.config.agent.approval_seconds,
        )
        return Added(_pending(approval), approvals.save(db, approval), is_new=True)

    def change(
        self, work: Callable[[Db], Sequence[StoredApproval]]
    ) -> Promise[Sequence[StoredApproval]]:
        """Queues a transaction that returns the requests which it has changed."""
        return self._store.submit(work).then(self.announce)

    def announce(self, changed: Sequence[StoredApproval]) -> None:
        for approval in changed:
            log.info("request %s, for %s, is %s", approval.id, approval.tool, approval.state)
            self._events.emit(ApprovalChanged(approval.info), approval.turn_id)
            self.changes += 1
            self.changed.fire()

    def _too_many(self, db: Db, turn: Turn) -> str:
        others, pending = self._people.non_owners(turn.people), approvals.pending(db)
        counted = [*pending, *approvals.closed_unapproved_since(db, db.now() - HOUR_SECONDS)]
        if any(sum(who in a.people for a in counted) >= MOST_FOR_ONE_PERSON for who in others):
            return f"someone here has {MOST_FOR_ONE_PERSON} recent requests that were not approved"
        alike = (bool(self._people.non_owners(a.people)) == bool(others) for a in pending)
        return "too many requests are waiting already" if sum(alike) >= MOST_PENDING else ""


@frozen
class Added:
    """What asking came to: the `reason` to tell the model, and the request if there is one."""

    reason: str
    approval: StoredApproval | None = None
    is_new: bool = False

    @property
    def new(self) -> list[StoredApproval]:
        return [self.approval] if self.approval and self.is_new else []


def _pending(approval: StoredApproval) -> str:
    return (
        f"the owner's approval is pending, as request {approval.id}, because of "
        f"{approval.required_by}. "
        "If it is given, the host does this for you. You will be woken here with the outcome, and "
        "asking again changes nothing"
    ) + ("" if approval.call else ". Dismissing the draft withdraws the request")


def deadline(approval: StoredApproval) -> str:
    return f"{datetime.fromtimestamp(approval.expires, UTC):%Y-%m-%d %H:%M} UTC"


def answer(
    db: Db, approval_id: str, *, approves: bool, through: str, by: Person | None = None
) -> StoredApproval:
    """Records an owner's answer, or raises `HostError` if the request cannot take it."""
    if not (approval := approvals.get(db, repair_surrogates(approval_id).strip().lower())):
        raise HostError(
            "there is no request with that id. `mcpl-host approvals` lists those that wait"
        )
    state = "expired" if _is_overdue(db, approval) else approval.state
    if state != "pending" and (approves or state != "approved"):
        raise HostError(f"that request {_PAST.get(state, 'has been approved already')}")
    approval = evolve(approval, answered=db.now(), answered_by=by, answered_through=through)
    if not approves:
        return settle(db, approval, "denied")
    expires = max(approval.expires, db.now() + START_SECONDS)
    return approvals.save(db, evolve(approval, state="approved", expires=expires))


def expire(db: Db) -> list[StoredApproval]:
    return [
        settle(db, each, "expired") for each in approvals.unsettled(db) if _is_overdue(db, each)
    ]


def _is_overdue(db: Db, approval: StoredApproval) -> bool:
    return approval.state in ("pending", "approved") and approval.expires <= db.now()


def recover(db: Db) -> list[StoredApproval]:
    """Settles the calls that were being made when the host stopped."""
    return [settle(db, a, "unknown") for a in approvals.unsettled(db) if a.state == "running"]


def withdraw(db: Db, turn_id: int) -> list[StoredApproval]:
    """Closes the requests of a cancelled turn. That wakes nobody."""
    unmade = (a for a in approvals.of_turn(db, turn_id) if a.state in ("pending", "approved"))
    return [approvals.save(db, evolve(each, state="withdrawn")) for each in unmade]


def settle(
    db: Db, approval: StoredApproval, state: ApprovalState, result: ToolResult | None = None
) -> StoredApproval:
    """Closes a request, and wakes the room that asked, with the rights of those who asked.

    The result is not in the wake's text. It may hold all that its turn could read, so it is stored
    as that turn's, and `store/context.py` shows it beside the wake.
    """
    asker = turns.get(db, approval.made_in or approval.turn_id)
    assert asker
    what = f"to call {approval.tool}" if approval.aim is None else "to post elsewhere"
    text = f"Your request {approval.id}, {what}, {_OUTCOMES[state]}"
    wake_id = waiting.add_with_text(
        db, asker.conversation, text, ByKernel.APPROVAL_OUTCOME, asker.id
    )
    result_id = messages.append(db, "inner", [result], turn_id=asker.id) if result else None
    return approvals.save(db, evolve(approval, state=state, wake_id=wake_id, result_id=result_id))
