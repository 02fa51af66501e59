"""Collects the panels that plugins bring through the hook `console_panels`, and checks them."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeAlias

import anyio
from attrs import field, frozen, validators

from host_core import HostError, Place, PluginContext
from mcpl_host_console.security import log_failure
from mcpl_host_console.views import sentence

READ_SECONDS = 3

RowAction: TypeAlias = Callable[[str], Awaitable[object]]

_TEXT = validators.instance_of(str)


@frozen
class Detail:
    """One labelled fact about a row. Just one of its three values is set."""

    label: str
    text: str | None = None
    time: datetime | None = None
    place: Place | None = None


def _details(given: Mapping[str, object]) -> tuple[Detail, ...]:
    def detail(label: str, value: object) -> Detail:
        if isinstance(value, datetime) and value.tzinfo:
            return Detail(label, time=value)
        return Detail(label, place=value) if isinstance(value, Place) else Detail(label, str(value))

    return tuple(detail(str(label), value) for label, value in given.items() if value is not None)


def _actions(given: Mapping[str, RowAction]) -> Mapping[str, RowAction]:
    return {str(label): action for label, action in given.items()}


@frozen(kw_only=True)
class Row:
    id: str = field(validator=_TEXT)
    text: str = field(validator=_TEXT)
    details: tuple[Detail, ...] = field(factory=dict, converter=_details)
    is_locked: bool = False


@frozen(kw_only=True)
class Panel:
    """One plugin's list. `key` names it in forms."""

    key: str
    title: str = field(validator=_TEXT)
    read: Callable[[], Awaitable[Iterable[Mapping[str, Any]]]]
    empty: str = field(default="There is nothing here yet.", validator=_TEXT)
    actions: Mapping[str, RowAction] = field(factory=dict, converter=_actions)


def find_panels(context: PluginContext) -> list[Panel]:
    """Returns every plugin's panels. A wrong answer becomes one panel that shows the mistake."""
    panels: list[Panel] = []
    for plugin, answer in context.call_hook("console_panels").items():
        try:
            panels += [Panel(key=f"{plugin}.{n}", **each) for n, each in enumerate(answer)]
        except Exception as error:
            panels.append(_broken(plugin, error))
    return panels


async def read_rows(panel: Panel) -> tuple[list[Row], str]:
    """Returns a panel's rows, or else no rows and what went wrong."""
    try:
        with anyio.fail_after(READ_SECONDS):
            return [Row(**each) for each in await panel.read()], ""
    except HostError as error:
        return [], sentence(error)
    except TimeoutError:
        return [], f"The plugin did not answer within {READ_SECONDS} seconds."
    except Exception as error:
        log_failure(f"the panel {panel.key}", error)
        return [], f"The plugin failed with {type(error).__name__}: {error}"


def _broken(plugin: str, error: Exception) -> Panel:
    async def read() -> list[Mapping[str, Any]]:
        raise HostError(f"the plugin's answer to console_panels is wrong: {error}")

    return Panel(key=plugin, title=plugin, read=read)
