"""Prometheus metrics and a health endpoint for an mcpl-host agent."""

from collections.abc import Awaitable, Callable
from functools import partial

from attrs import field, frozen, validators

from host_core import PluginContext, hookimpl

__all__ = ["Settings"]


@frozen(kw_only=True)
class Settings:
    """The settings in `[plugins.metrics]`. Without a `port`, the plugin does nothing."""

    port: int | None = field(
        default=None, validator=validators.optional([validators.ge(1), validators.le(65535)])
    )
    host: str = field(default="127.0.0.1", validator=validators.min_len(1))


@hookimpl
def mcpl_settings() -> type:
    return Settings


@hookimpl
def mcpl_services(context: PluginContext) -> list[Callable[[], Awaitable[None]]]:
    return [] if context.settings.port is None else [partial(_serve, context)]


async def _serve(context: PluginContext) -> None:
    # Every host imports this module, so prometheus-client is loaded only when it is needed.
    from mcpl_host_metrics.server import serve

    await serve(context)
