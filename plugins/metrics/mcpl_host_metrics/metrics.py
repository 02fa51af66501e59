"""The metrics: counters from the host's events, and gauges from its status.

A label's value is either a fixed word or a name from the configuration. It is never a person, a
message or a channel, since the id of a direct message's channel identifies a person.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import get_args

import anyio
import attrs
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.core import GaugeMetricFamily, Metric

from host_core import (
    ApprovalChanged,
    Drafted,
    Event,
    MessageReceived,
    ModelAnswered,
    NotRunning,
    PluginContext,
    Posted,
    SentByTool,
    Status,
    TroubleBegan,
    TurnEnded,
    TurnStarted,
)

PREFIX = "mcpl_host"

BATCH_SECONDS = 0.2
"""How long events collect before they are read. A flood takes longer to fill the host's buffer."""

BUCKETS = 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600

TURN_OUTCOMES = "completed", "failed", "cancelled"
POST_OUTCOMES = "delivered", "queued", "failed", "unconfirmed"
TROUBLE_KINDS: tuple[str, ...] = get_args(attrs.fields(TroubleBegan).kind.type)


class Metrics:
    """The metrics of one host, in a registry of their own."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._cursor: int | None = None
        self._reading = anyio.Lock()
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)

        self._messages = self._counter("messages", "Messages and wakes that were stored.")
        self._turns = self._counter("turns", "Turns that have ended.", ["outcome"])
        self._duration = self._histogram("turn_duration_seconds", "How long turns took.")
        self._wait = self._histogram(
            "turn_wait_seconds", "How long turns were due before starting."
        )
        self._tokens = self._counter("tokens", "Tokens spent.", ["model", "kind"])
        self._posts = self._counter("posts", "Outcomes of posting text.", ["outcome"])
        self._drafts = self._counter("drafts", "Texts that became drafts.")
        self._approvals = self._counter(
            "approvals", "Requests for approval that reached each state.", ["state"]
        )
        self._gaps = self._counter("event_gaps", "Times that events may have gone uncounted.")

        # Prometheus cannot see the first increase of a series that did not start at zero.
        for outcome in TURN_OUTCOMES:
            self._turns.labels(outcome)
        for outcome in POST_OUTCOMES:
            self._posts.labels(outcome)

    async def follow_events(self) -> None:
        """Counts events in batches until the host stops, and sleeps while there are none."""
        with suppress(NotRunning):
            while True:
                await self._context.control.events(self._cursor, wait_seconds=3600)
                await anyio.sleep(BATCH_SECONDS)
                await self._catch_up()

    async def render(self) -> bytes:
        """Returns every metric as it is now, in Prometheus's text format."""
        status = await self._context.control.status(brief=True)
        await self._catch_up()
        gauges = _Gauges(status, self._context.now())
        return generate_latest(self._registry) + generate_latest(gauges)

    async def _catch_up(self) -> None:
        """Counts the events since the last call. The lock keeps any from being counted twice."""
        async with self._reading:
            while True:
                page = await self._context.control.events(self._cursor)
                self._cursor = page.cursor
                self._gaps.inc(page.has_gap)
                if not page.records:
                    return
                for record in page.records:
                    self._count(record.event)

    def _count(self, event: Event) -> None:
        match event:
            case MessageReceived():
                self._messages.inc()
            case TurnStarted() if event.waited_seconds is not None:
                self._wait.observe(max(event.waited_seconds, 0))
            case TurnEnded() if not event.is_paused:
                outcome = "completed" if event.error is None else "failed"
                self._turns.labels("cancelled" if event.is_cancelled else outcome).inc()
                self._duration.observe(max(event.seconds, 0))
            case ModelAnswered(model=model, usage=usage):
                cached = usage.cache_read_tokens + usage.cache_write_tokens
                for kind, tokens in (
                    ("input", usage.input_tokens - cached),
                    ("cache_read", usage.cache_read_tokens),
                    ("cache_write", usage.cache_write_tokens),
                    ("output", usage.output_tokens),
                ):
                    self._tokens.labels(model, kind).inc(max(tokens, 0))
            case Posted():
                self._posts.labels(event.delivery.outcome).inc()
            case SentByTool():
                self._posts.labels(event.outcome).inc()
            case Drafted():
                self._drafts.inc()
            case ApprovalChanged():
                self._approvals.labels(event.approval.state).inc()

    def _counter(self, name: str, text: str, labels: Sequence[str] = ()) -> Counter:
        return Counter(name, text, labels, namespace=PREFIX, registry=self._registry)

    def _histogram(self, name: str, text: str) -> Histogram:
        return Histogram(name, text, namespace=PREFIX, registry=self._registry, buckets=BUCKETS)


@attrs.frozen
class _Gauges:
    """A collector of the gauges in one snapshot of the agent."""

    status: Status
    now: datetime

    def collect(self) -> Iterator[Metric]:
        status = self.status
        yield _gauge("healthy", "1 if the host has no trouble.", status.ok)
        yield _gauge("paused", "1 if the agent has been paused.", status.paused_since is not None)
        yield _gauge("open_turns", "Turns that are running or paused.", len(status.turns))
        yield _gauge("outbox_posts", "Posts that wait in the outbox.", len(status.outbox))
        yield _gauge("open_drafts", "Drafts that are held or unconfirmed.", len(status.drafts))

        pending = sum(each.state == "pending" for each in status.approvals)
        yield _gauge("pending_approvals", "Requests that wait for an owner's answer.", pending)

        waiting = sum(queue.messages for queue in status.waiting)
        yield _gauge("waiting_messages", "Messages that wait for a turn.", waiting)
        times = (datetime.fromisoformat(queue.since) for queue in status.waiting)
        age = max((self.now - min(times, default=self.now)).total_seconds(), 0)
        yield _gauge("oldest_waiting_seconds", "The age of the oldest waiting message.", age)

        servers = GaugeMetricFamily(
            f"{PREFIX}_server_connected", "1 if the server is connected.", labels=["server"]
        )
        for server in status.servers:
            servers.add_metric([server.id], server.state == "connected")
        yield servers

        troubles = GaugeMetricFamily(f"{PREFIX}_troubles", "What is wrong now.", labels=["kind"])
        for kind in TROUBLE_KINDS:
            troubles.add_metric([kind], sum(each.kind == kind for each in status.troubles))
        yield troubles


def _gauge(name: str, text: str, value: float) -> Metric:
    return GaugeMetricFamily(f"{PREFIX}_{name}", text, value)
