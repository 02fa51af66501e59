"""The commands that steer a host: `pause`, `resume`, `cancel`, `reload` and `say`.

Each makes one call of `Control` and prints the result. The other commands that use `Control` share
the helpers here.
"""

import sys
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TypeVar

import click
from anyio.from_thread import start_blocking_portal
from attrs import evolve, frozen

from host_core.cli import output
from host_core.config.reading import Source
from host_core.control.client import control_client
from host_core.control.encoding import to_json
from host_core.store.database import is_in_use
from host_core.values.control import Control
from host_core.values.errors import ConfigError
from host_core.values.places import Place
from host_core.values.speech import Delivery

T = TypeVar("T")

_OUTCOMES = {
    "delivered": "Posted to {place}",
    "queued": "In the outbox for {place}",
    "failed": "Not posted to {place}",
    "unconfirmed": "May or may not have been posted to {place}",
    "repeated": "Not posted to {place}",
}


def with_control(path: Path, work: Callable[[Control], Awaitable[T]]) -> T:
    """Runs `work` with the `Control` of the agent that a configuration file describes."""
    # A thread of its own lets a command be called from a test that has an event loop already.
    with start_blocking_portal() as portal:
        return portal.call(work, control_client(path))


@frozen
class PlaceOptions:
    """The values of `--server`, `--channel` and `--thread`."""

    server: str | None
    channel: str | None
    thread: str | None

    @property
    def are_given(self) -> bool:
        return bool(self.server or self.channel or self.thread)

    async def resolve(self, control: Control, default: Place | None = None) -> Place:
        """Returns the place that they name. If its channel is that of `default`, so is the rest."""
        if self.channel:
            place = await control.resolve(self.channel, self.server)
            if default and default.destination == place.destination:
                place = default
        elif default and not self.server:
            place = default
        else:
            raise click.UsageError("Missing option '--channel'.")
        return evolve(place, thread_id=self.thread) if self.thread else place


def steer(path: Path, work: Callable[[Control], Awaitable[T]]) -> T:
    """Like `with_control`, but says if no host is running, in case the operator thinks one is."""
    try:
        folder = Source.from_file(path).data_dir()
    except ConfigError as error:
        raise ConfigError(
            f"{error}\nNothing was done. The command needs this file to find the host"
        ) from None
    result = with_control(path, work)
    if not is_in_use(folder):
        output.line(f"No host is running on {folder}, so this acted on its store.", stderr=True)
    return result


def pause(path: Path, *, as_json: bool) -> None:
    has_changed = steer(path, lambda control: control.pause())
    if as_json:
        return output.json({"paused": True, "changed": has_changed})
    state = "is paused" if has_changed else "was paused already"
    return output.line(f"The agent {state}. Messages are stored, and wait for `mcpl-host resume`.")


def resume(path: Path, *, as_json: bool) -> None:
    has_changed = steer(path, lambda control: control.resume())
    if as_json:
        return output.json({"paused": False, "changed": has_changed})
    return output.line(f"The agent {'is no longer' if has_changed else 'was not'} paused.")


def cancel(path: Path, turn_id: int | None, *, as_json: bool) -> None:
    cancelled = steer(path, lambda control: control.cancel(turn_id))
    if as_json:
        return output.json({"cancelled": cancelled})
    lines = [f"Turn {each} is cancelled." for each in cancelled]
    return output.line("\n".join(lines) or "No turn is under way.")


def reload(path: Path, *, as_json: bool) -> None:
    result = with_control(path, lambda control: control.reload())
    if as_json:
        return output.json(to_json(result))
    for warning in result.warnings:
        output.line(f"Warning: {warning}", colour="yellow", stderr=True)
    if result.changed:
        when = "will change when no turn is under way" if result.is_pending else "have changed"
        output.line(f"These settings {when}: {', '.join(result.changed)}.")
    if result.needs_restart:
        output.line(f"These settings need a restart: {', '.join(result.needs_restart)}.")
    if not (result.changed or result.needs_restart):
        output.line("No setting has changed.")
    return None


def say(path: Path, text: str, options: PlaceOptions, *, as_json: bool) -> None:
    if not text.strip():
        raise click.UsageError("TEXT is blank, so there are no words to post.")

    async def speak(control: Control) -> Delivery:
        return await control.speak(await options.resolve(control), text)

    report_delivery(with_control(path, speak), as_json=as_json)


def report_delivery(delivery: Delivery, *, as_json: bool) -> None:
    """Prints what became of some words, and exits 1 unless they were posted or will be."""
    is_said = delivery.outcome in ("delivered", "queued")
    if as_json:
        output.json(to_json(delivery))
    else:
        reason = f": {delivery.reason}" if delivery.reason else ""
        partly = " Only some of the words were posted." if delivery.partial else ""
        kept = f" See draft {delivery.draft_id}." if delivery.draft_id and not is_said else ""
        summary = _OUTCOMES[delivery.outcome].format(place=delivery.place)
        output.line(f"{summary}{reason}.{partly}{kept}", stderr=not is_said)
    if not is_said:
        sys.exit(1)
