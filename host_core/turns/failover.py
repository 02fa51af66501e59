"""Decides which model answers a round, and what happens when models fail.

A failure is either about one request's content or it is an outage. The first kind ends its turn.
An outage uses up no turn: a brief one is retried within the round, a fallback takes over if there
is one, and otherwise the turn is paused. The scheduler resumes it when the next try is due, so that
turn's own request is what finds out that the outage is over.
"""

import logging
import math
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeAlias

import anyio
from attrs import define

from host_core.config import CurrentConfig
from host_core.context.budget import Ask, ChosenModel, ContextTooSmall
from host_core.context.prompts import probe
from host_core.health import PATIENCE_SECONDS, Health
from host_core.tasks import EventBus, Signal
from host_core.turns.model import ModelClient
from host_core.turns.spending import Meter
from host_core.turns.tools import OfferedTools
from host_core.values.errors import HostError, ModelError
from host_core.values.events import ModelAnswered
from host_core.values.model import ModelReply, ModelRequest, ToolSpec

log = logging.getLogger("mcpl_host.model")

LONGEST_PAUSE_SECONDS = 60
LONGEST_RETRY_AFTER_SECONDS = 3600

RETRIES = 7
RETRYING_SECONDS = 70
"""With no other model to turn to, a round retries a transient failure this often and this long."""

QUICK_RETRY_SECONDS = 3
"""If another model is well, a round retries only once, and only if that is over this soon."""

FAILURES_BEFORE_DOUBT = 5
"""After this many failures with a status such as 500, the request's content is suspected."""

ANY_FAILURES_BEFORE_DOUBT = 10
"""After this many, it is suspected for any transient failure that gives no time to wait.

Otherwise one request that always times out or breaks off would hold up every room for ever.
"""

PROBE_SECONDS = 60
"""How long a probe in the background may take, since the other models' probes wait for it."""

FIRST_PROBE_SECONDS = 5
"""How soon after start-up a model is probed, if it was failing when the host stopped."""

AskForRound: TypeAlias = Callable[[Sequence[ToolSpec], ChosenModel, Ask], Awaitable[ModelReply]]
"""Builds a round's request with some tools and for one model, and sends it through the `Ask`."""


class TurnPaused(HostError):
    """The turn cannot go on now, and will be resumed. The message says what it waits for."""


class _BudgetSpent(ModelError):
    """A request was not sent, because the day's budget is spent."""


class _Outage(Exception):
    """Wraps an outage that looks like a refusal, so that no message is blamed for it."""

    def __init__(self, error: ModelError) -> None:
        self.error = error


@define(eq=False)
class _ModelState:
    """One model and its current run of failures. Times are monotonic."""

    client: ModelClient
    is_fallback: bool
    error: ModelError | ContextTooSmall | None = None
    failures: int = 0
    pauses: int = 0
    """How many of those failures were followed by a pause of the host's own choosing."""

    has_passed_a_probe: bool = False
    """Whether a probe has ended its trouble since it last answered a round."""

    first_asked_at: float = 0
    first_failed_at: float = 0
    last_failed_at: float = -math.inf
    retry_at: float = 0
    probe_at: float = math.inf

    @property
    def is_transient(self) -> bool:
        return isinstance(self.error, ModelError) and self.error.kind == "transient"

    @property
    def gets_a_quick_retry(self) -> bool:
        is_soon = self.retry_at - self.first_asked_at <= QUICK_RETRY_SECONDS
        return self.is_transient and self.failures == 1 and is_soon

    @property
    def is_still_retried(self) -> bool:
        is_soon = self.retry_at - self.first_failed_at <= RETRYING_SECONDS
        return self.is_transient and self.failures <= RETRIES and is_soon

    @property
    def is_in_doubt(self) -> bool:
        """Whether the failure is of a kind that a request's content could also have caused."""
        if not isinstance(error := self.error, ModelError):
            return False
        if error.may_be_refusal:
            return not self.is_transient or self.failures >= FAILURES_BEFORE_DOUBT
        is_unexplained = self.is_transient and error.retry_after is None
        return is_unexplained and self.failures >= ANY_FAILURES_BEFORE_DOUBT

    @property
    def reason(self) -> str:
        return (
            f"the model failed: {self.error}"
            if isinstance(self.error, ModelError)
            else str(self.error)
        )

    def clear(self) -> None:
        self.error, self.failures, self.pauses, self.probe_at = None, 0, 0, math.inf

    def next_pause(self) -> float:
        """Returns how long to wait after the latest failure.

        The wait is what the API asks for. If it asks for none, or the retries are used up, the wait
        is at least a pause that doubles each time.
        """
        asked = self.error.retry_after if isinstance(self.error, ModelError) else None
        if asked is not None and self.failures <= RETRIES:
            return min(asked, LONGEST_RETRY_AFTER_SECONDS)
        self.pauses += 1
        doubled: float = min(2 ** min(self.pauses - 1, 10), LONGEST_PAUSE_SECONDS)
        return max(doubled, min(asked or 0, LONGEST_RETRY_AFTER_SECONDS))


class Failover:
    """The models in order of preference. `changed` fires when one fails or recovers."""

    def __init__(
        self,
        clients: Sequence[ModelClient],
        current: CurrentConfig,
        meter: Meter,
        health: Health,
        events: EventBus,
    ) -> None:
        self._states: list[_ModelState] = []
        self._current = current
        self._meter = meter
        self._health = health
        self._events = events
        self._clock = current.config.clock
        self._recovered_at = -math.inf
        self.changed = Signal()
        self.use(clients)

    def use(self, clients: Sequence[ModelClient]) -> None:
        """Sets the models. One that was in use already keeps its run of failures."""
        known = {state.client: state for state in self._states}
        self._states = [known.get(c) or _ModelState(c, c is not clients[0]) for c in clients]
        self._health.keep_only("model", [each.label for each in clients])
        self._health.keep_only("setup", [each.label for each in clients])
        for state in self._states:
            if state.client not in known and self._health.get("model", state.client.label):
                state.probe_at = self._clock.monotonic() + FIRST_PROBE_SECONDS
        self._report()

    @property
    def is_down(self) -> bool:
        """Whether every model has failed since it last answered, in this run or the one before."""
        return all(self._health.get("model", each.client.label) for each in self._states)

    @property
    def last_down_at(self) -> float:
        """The latest time, since the epoch, at which every model was failing."""
        return self._clock.now() if self.is_down else self._recovered_at

    @property
    def seconds_to_wait(self) -> float:
        """How long turns must wait before a model may be tried again."""
        due = min(each.retry_at if each.error else 0 for each in self._states)
        return max(due - self._clock.monotonic(), 0)

    def current(self) -> ChosenModel:
        """Returns the model for a summary or for a server's inference.

        Its failures are the caller's own affair. During an outage it fails without being asked.
        """
        if state := next((each for each in self._states if not each.error), None):
            return self._chosen(state, partial(self._send, state))

        async def fail(request: ModelRequest) -> ModelReply:
            raise ModelError(self._states[0].reason, "transient")

        return self._chosen(self._states[0], fail)

    async def answer_round(
        self, ask_for_round: AskForRound, tools: OfferedTools, stay_with: str | None
    ) -> tuple[ModelReply, str]:
        """Returns a round's reply, and the label of the model that wrote it.

        `stay_with` is the model that wrote the turn's last round, which goes on for as long as it
        works. It raises `ModelError` if the request's content is refused, and `TurnPaused` if no
        model can answer now.
        """
        tried: list[_ModelState] = []
        while state := self._next_to_try(stay_with, tried):
            if state.error:
                await anyio.sleep(max(state.retry_at - self._clock.monotonic(), 0))
            tried.append(state)
            if reply := await self._try(state, ask_for_round, tools, tried.count(state)):
                return reply, state.client.label
        if len(self._states) == 1:
            raise TurnPaused(self._states[0].reason)
        errors = "; ".join(f"{each.client.label}: {each.error}" for each in self._states)
        raise TurnPaused(f"every model failed. {errors}")

    @property
    def _cooldown_seconds(self) -> float:
        return self._current.config.cooldown_seconds

    async def _try(
        self, state: _ModelState, ask_for_round: AskForRound, tools: OfferedTools, attempt: int
    ) -> ModelReply | None:
        """Asks one model for a round. It returns None after an outage."""
        model = self._chosen(state, partial(self._send, state))
        # Other turns' answers keep ending the model's run of failures, so this round's count too.
        has_kept_failing = attempt > ANY_FAILURES_BEFORE_DOUBT
        ask, asked_at = partial(self._send_round, state, has_kept_failing), self._clock.monotonic()
        try:
            reply = await state.client.with_accepted_tools(
                tools, lambda accepted: ask_for_round(accepted, model, ask)
            )
        except _BudgetSpent as error:
            raise TurnPaused(error) from None
        except _Outage as outage:
            self._note_failure(state, outage.error, asked_at)
        except (ModelError, ContextTooSmall) as error:
            if isinstance(error, ModelError) and error.may_be_refusal:
                self._note_success(state)
                raise
            self._note_failure(state, error, asked_at)
        else:
            self._note_success(state)
            return reply
        return None

    def _next_to_try(
        self, stay_with: str | None, tried: Collection[_ModelState]
    ) -> _ModelState | None:
        in_order = sorted(self._states, key=lambda each: each.client.label != stay_with)
        if any(not each.error for each in in_order):
            return next(each for each in in_order if not each.error or each.gets_a_quick_retry)
        now = self._clock.monotonic()
        worth_trying = (
            each
            for each in in_order
            if each.is_still_retried or (each.retry_at <= now and each not in tried)
        )
        return min(worth_trying, key=lambda each: each.retry_at, default=None)

    async def _send_round(
        self, state: _ModelState, has_kept_failing: bool, request: ModelRequest
    ) -> ModelReply:
        """Sends a round's request, and lets a refusal through only if the model answers a probe.

        APIs report a bad key or a spending limit with the same statuses as unacceptable content,
        and each in its own words. Only another request can tell them apart.
        """
        if was_probed := state.is_in_doubt or has_kept_failing:
            await self._require_an_answer(state)
        try:
            return await self._send(state, request)
        except ModelError as error:
            is_transient = error.kind == "transient"
            if is_transient and was_probed and (error.may_be_refusal or error.retry_after is None):
                error.may_be_refusal = True
            elif is_transient and error.may_be_refusal:
                raise _Outage(error) from None
            if error.may_be_refusal:
                await self._require_an_answer(state)
            raise

    async def _require_an_answer(self, state: _ModelState) -> None:
        try:
            await self._send(state, probe())
        except _BudgetSpent:
            raise
        except ModelError as error:
            raise _Outage(error) from None

    async def _send(self, state: _ModelState, request: ModelRequest) -> ModelReply:
        if self._meter.stops_this_task:
            raise _BudgetSpent(self._meter.problem, "transient")
        label, began = state.client.label, self._clock.monotonic()
        reply = await state.client.ask(request)
        seconds, purpose = self._clock.monotonic() - began, request.purpose
        self._events.emit(
            ModelAnswered(model=label, purpose=purpose, seconds=seconds, usage=reply.usage)
        )
        self._meter.add(label, state.client.settings.price, request, reply)
        if purpose == "round":
            self._report_warning(label, reply.warning)
        return reply

    def _report_warning(self, label: str, warning: str) -> None:
        """Keeps a provider's warning as a trouble, until a round's reply comes without one."""
        if not warning:
            self._health.end("setup", label)
            return
        if not self._health.get("setup", label):
            log.warning("the model %s is set up wrongly: %s", label, warning)
        self._health.begin("setup", label, warning)

    async def run(self) -> None:
        """Probes each failing model that no turn has tried for a cooldown, and restores it.

        That is how a fallback hands back, without a person waiting on a model that may hang.
        """
        while True:
            changed, state = self.changed.next(), min(self._states, key=lambda each: each.probe_at)
            if (seconds := state.probe_at - self._clock.monotonic()) > 0:
                with anyio.move_on_after(seconds):
                    await changed.wait()
            else:
                await self._probe(state)

    async def _probe(self, state: _ModelState) -> None:
        asked_at = self._clock.monotonic()
        state.probe_at = asked_at + self._cooldown_seconds
        if isinstance(state.error, ContextTooSmall):
            # Only a round can tell whether its tools fit now, and finding out costs no request.
            state.error, state.probe_at = None, math.inf
            return self.changed.fire()
        with suppress(_BudgetSpent), anyio.move_on_after(PROBE_SECONDS):
            try:
                await self._require_an_answer(state)
            except _Outage as outage:
                self._note_failure(state, outage.error, asked_at)
            else:
                self._note_probe_passed(state)
        return None

    def _note_probe_passed(self, state: _ModelState) -> None:
        """Lets turns use a model again, and ends its trouble unless a probe has misled before.

        A model can answer probes and still fail every round, for example if it supports no tools.
        """
        if state.has_passed_a_probe:
            state.clear()
            self._report()
        else:
            self._note_success(state)
            state.has_passed_a_probe = True

    def _note_failure(
        self, state: _ModelState, error: ModelError | ContextTooSmall, asked_at: float
    ) -> None:
        if state.error and asked_at < state.last_failed_at:
            return  # Requests that were in flight together count as one failure.
        now = state.last_failed_at = self._clock.monotonic()
        if not state.failures:
            state.first_asked_at, state.first_failed_at = asked_at, now
        state.error = error
        state.failures += 1
        state.retry_at = now + (pause := state.next_pause())
        if all_are_failing := all(each.error for each in self._states):
            # A paused turn is tried at `retry_at`, so a probe is needed only if there is none.
            state.probe_at = state.retry_at + self._cooldown_seconds
        else:
            state.probe_at = max(state.retry_at, now + self._cooldown_seconds)
        then = f"trying again in {pause:g} s" if all_are_failing else "another takes over"
        level = logging.ERROR if state.failures == 1 and not state.is_transient else logging.WARNING
        log.log(level, "the model %s failed (%s): %s", state.client.label, then, error)
        self._report()

    def _note_success(self, state: _ModelState) -> None:
        state.has_passed_a_probe = False
        if self._health.get("model", state.client.label):
            if self.is_down:
                self._recovered_at = self._clock.now()
            state.clear()
            self._health.end("model", state.client.label)
            self._report()

    def _report(self) -> None:
        """Brings the troubles of all the failing models up to date."""
        stops_turns = all(each.error for each in self._states)
        effect = (
            "Questions wait until a model answers" if stops_turns else "Another model is in use"
        )
        for state in (each for each in self._states if each.error):
            self._health.begin(
                "model",
                state.client.label,
                f"{str(state.error)[:400].rstrip('.')}. {effect}",
                alert_after=PATIENCE_SECONDS if state.is_transient else 0,
                stops_turns=stops_turns,
            )
        self.changed.fire()

    def _chosen(self, state: _ModelState, ask: Ask) -> ChosenModel:
        client = state.client
        return ChosenModel(
            label=client.label,
            is_fallback=state.is_fallback,
            settings=client.settings,
            budget=client.budget,
            ask=ask,
            left_out=client.left_out,
        )
