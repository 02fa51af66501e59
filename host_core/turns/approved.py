"""Makes the calls that an owner has approved, and expires the requests that nobody answers.

An approved call is made in a turn of its own, which has no rounds and waits in no queue. That turn
has the place and the people of the one that asked, so the call is checked and labelled like any
other of theirs.
"""

import logging
import math
from collections.abc import Callable, Sequence

import anyio
from anyio.abc import TaskStatus
from attrs import define, evolve, field

from host_core.access.approvals import Approvals, expire, recover, settle
from host_core.access.permissions import Permissions
from host_core.config import CurrentConfig
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.speech.delivery import Sender
from host_core.speech.record import DraftStore
from host_core.store import approvals, labels, messages, turns
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store, StoreError
from host_core.store.turns import Turn
from host_core.tasks import Shutdown, Signal, backoff
from host_core.turns.inbox import Inbox
from host_core.turns.tools import Dispatcher
from host_core.values.content import Text, ToolCall, ToolResult, not_sent, unanswered
from host_core.values.errors import ToolError
from host_core.values.places import Place
from host_core.values.text import describe_error
from host_core.values.turns import CurrentTurn

log = logging.getLogger("mcpl_host.access")

_CIRCLES_CHANGED = "the rules for privacy have changed since it was asked for"


@define(kw_only=True)
class ApprovedCalls:
    """Watches the open requests. `new_dispatcher` returns the dispatcher for a turn."""

    _approvals: Approvals
    _permissions: Permissions
    _new_dispatcher: Callable[[Turn], Dispatcher]
    _sender: Sender
    _inbox: Inbox
    _registry: ServerRegistry
    _privacy: PrivacyRegistry
    _store: Store
    _shutdown: Shutdown
    _current: CurrentConfig
    _current_turn: CurrentTurn

    _open: Sequence[StoredApproval] = field(default=(), init=False)
    _changes_read: int = field(default=-1, init=False)
    """The value of `Approvals.changes` when `_open` was read."""

    _running: int = field(default=0, init=False)
    _is_failing: bool = field(default=False, init=False)
    _progressed: Signal = field(factory=Signal, init=False)

    @property
    def is_idle(self) -> bool:
        """Whether no call is being made, and none can be until a server or the store is back."""
        return self._is_failing or not (self._running or self._has_work())

    async def wait_idle(self) -> None:
        self._progressed.fire()  # The clock may have moved.
        await self._progressed.until(lambda: self.is_idle)

    async def run(self) -> None:
        pauses, has_recovered = backoff(1), False
        may_have_work = Signal(self._approvals.changed, self._registry.changed, self._progressed)
        async with anyio.create_task_group() as tasks:
            while not self._shutdown.has_begun:
                try:
                    if not has_recovered:
                        await self._approvals.change(recover).wait()
                    has_recovered = True
                    # A stop must wait from before a call is marked as running until it is made.
                    with self._shutdown.delayed():
                        for started in await self._step():
                            await tasks.start(self._make, *started)
                    self._is_failing, pauses = False, backoff(1)
                except StoreError:  # The store has reported it.
                    self._is_failing = True
                self._progressed.fire()
                if self._is_failing:
                    await anyio.sleep(next(pauses))
                while not (self._is_failing or self._has_work()):
                    # Look again within a minute, in case the clock is corrected.
                    with anyio.move_on_after(
                        min(self._seconds_to_expiry, 60) if self._open else None
                    ):
                        await may_have_work.next().wait()

    @property
    def _seconds_to_expiry(self) -> float:
        first = min((a.expires for a in self._open if a.state != "running"), default=math.inf)
        return first - self._current.config.clock.now()

    def _has_work(self) -> bool:
        has_news = self._changes_read != self._approvals.changes or self._seconds_to_expiry <= 0
        return has_news or any(map(self._is_ready, self._open))

    def _is_ready(self, approval: StoredApproval) -> bool:
        """Whether an approved call can begin. A host tool, such as a script, may use any server."""
        if approval.state != "approved":
            return False
        servers = self._registry.servers
        if approval.call and (server := servers.get(approval.call.server_id or "")):
            return server.ready or server.is_abandoned
        return all(each.attempted for each in servers.values())

    async def _step(self) -> list[tuple[StoredApproval, Turn]]:
        """Expires the overdue requests, and begins one call if one is ready."""
        await self._approvals.change(expire).wait()
        changes = self._approvals.changes
        self._open = await self._store.run(approvals.unsettled)
        if changes:
            self._inbox.announce_work()  # A request that has been settled has queued a wake.
        if (ready := next(filter(self._is_ready, self._open), None)) is None:
            self._changes_read = changes
            return []
        self._changes_read = -1
        if self._shutdown.has_begun:
            return []
        started = await self._store.run(self._begin, ready.id)
        self._approvals.announce([approval for approval, _ in started])
        running = [each for each in started if each[0].state == "running"]
        self._running += len(running)
        return running

    def _begin(self, db: Db, approval_id: str) -> list[tuple[StoredApproval, Turn]]:
        """Marks a call as running and stores its turn, unless it has been denied meanwhile."""
        approval = approvals.get(db, approval_id)
        if not (approval and approval.state == "approved"):
            return []
        self._privacy.bring_up_to_date(db)
        asker = turns.get(db, approval.turn_id)
        assert asker
        turn = evolve(turns.begin(db, asker.conversation, asker.place), people=approval.people)
        turns.set_people(db, turn.id, turn.people)
        turns.end(db, turn, None)
        approval = evolve(approval, state="running", made_in=turn.id)
        readable = labels.readable(db, turn.reads)
        if readable is not None and asker.label not in readable:
            refusal = not_sent(_call_of(approval), _CIRCLES_CHANGED)
            return [(settle(db, approval, "finished", refusal), turn)]
        if approval.call and approval.aim is None:
            messages.append(db, "inner", [approval.call], turn_id=turn.id, round=0)
        return [(approvals.save(db, approval), turn)]

    async def _make(
        self, approval: StoredApproval, turn: Turn, *, task_status: TaskStatus[None]
    ) -> None:
        self._current_turn.set(turn.info)
        try:
            with self._shutdown.delayed():
                task_status.started()
                result = await self._result_of(approval, turn)
                settled = await self._store.run_until_stored(settle, approval, "finished", result)
            self._approvals.announce([settled])
        finally:
            self._running -= 1

    async def _result_of(self, approval: StoredApproval, turn: Turn) -> ToolResult:
        call, dispatcher = _call_of(approval), self._new_dispatcher(turn)
        try:
            if approval.aim:
                return await self._post(approval, turn, approval.aim)
            result_tokens = self._current.config.model.context_tokens // 10
            return await dispatcher.make_approved(turn, call, result_tokens)
        except ToolError as error:
            return not_sent(call, error)
        except Exception as error:
            log.exception("the call of request %s failed", approval.id)
            return unanswered(call, describe_error(error))
        finally:
            dispatcher.close()

    async def _post(self, approval: StoredApproval, turn: Turn, place: Place) -> ToolResult:
        """Posts approved words as their draft, so that they cannot also be sent another way."""
        assert approval.draft_id and approval.text
        if denial := self._permissions.denial_of_post(turn, approval.call, approval.text, place):
            raise ToolError(denial)
        await DraftStore(self._store).get_to_resend(approval.draft_id, risk_repeat=False)
        delivery = await self._sender.speak(approval.text, place, draft_id=approval.draft_id)
        text = f"The post to {place}: {delivery.outcome}. {delivery.reason}".strip()
        is_said = delivery.outcome in ("delivered", "queued")
        return ToolResult("", (Text(text),), is_error=not is_said, name=approval.tool)


def _call_of(approval: StoredApproval) -> ToolCall:
    return approval.call or ToolCall("", approval.tool)
