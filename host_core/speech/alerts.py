"""Posts the host's alerts to `agent.alerts`, as soon as that place can be reached."""

import logging

import anyio

from host_core.config import CurrentConfig
from host_core.health import Health
from host_core.servers.registry import ServerRegistry
from host_core.speech.delivery import Sender
from host_core.tasks import Signal, backoff
from host_core.values.places import Place

log = logging.getLogger("mcpl_host.health")

LONGEST_MESSAGE = 1800
"""Alerts that wait together are joined into messages of up to this many characters."""

PAUSE_SECONDS = 0.5
"""The pause after each message, in which alerts that come in a burst gather."""


async def post_alerts(
    current: CurrentConfig, health: Health, sender: Sender, registry: ServerRegistry
) -> None:
    """Runs until it is cancelled. An alert that may have been posted is not sent again."""
    changed, pauses = Signal(health.changed, registry.changed), backoff(1)
    while True:
        if not (health.unsent_alerts and (place := place_for_alerts(current, registry))):
            await changed.next().wait()
            continue
        alerts = _first_few(health.unsent_alerts)
        delivery = await sender.announce("\n\n".join(alerts), place)
        if delivery.outcome in ("delivered", "unconfirmed"):
            if delivery.outcome == "unconfirmed":
                log.warning("alerts may not have been posted (%s): %s", delivery.reason, alerts)
            health.mark_sent(alerts)
            pauses = backoff(1)
            await anyio.sleep(PAUSE_SECONDS)
        else:
            log.warning("an alert cannot be posted to %s yet: %s", place, delivery.reason)
            await anyio.sleep(next(pauses))


def place_for_alerts(current: CurrentConfig, registry: ServerRegistry) -> Place | None:
    """Returns `agent.alerts`, or None if that is not set or its server is away."""
    if (setting := current.config.agent.alerts) is None:
        return None
    is_ready = registry.servers[setting.server].ready
    is_away = registry.is_expected_back(setting.place.destination)
    return setting.place if is_ready and not is_away else None


def _first_few(alerts: tuple[str, ...]) -> tuple[str, ...]:
    while len(alerts) > 1 and sum(map(len, alerts)) > LONGEST_MESSAGE:
        alerts = alerts[:-1]
    return alerts
