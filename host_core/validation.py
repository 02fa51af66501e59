"""Checks the settings that depend on what plugins bring."""

from host_core.config import Config
from host_core.config.sections import any_glob
from host_core.plugins.catalog import Catalog
from host_core.tools.toolbox import Toolbox
from host_core.values.errors import ConfigError
from host_core.values.parsing import suggestion
from host_core.window.budget import Budget, NoRoom
from host_core.window.prompts import system_prompt


def validate(config: Config, catalog: Catalog) -> list[str]:
    """Raises `ConfigError`, or returns warnings."""
    source = config.source
    source.data_dir()  # Or else a wrong one would be found only as the store opens.
    if (provider := config.model.provider) not in catalog.models:
        raise source.error(
            "model.provider",
            f"no picked plugin provides {provider!r}. Install its plugin, and name it in "
            f"plugins.enable if that is set{suggestion(provider, catalog.models)}",
        )
    if config.speech.routing not in catalog.modes:
        raise source.unknown("speech.routing", config.speech.routing, "mode", catalog.modes)
    for name, server in config.servers.items():
        if server.family is not None and server.family not in catalog.family_names:
            key, known = f"servers.{name}.family", catalog.family_names
            raise source.unknown(key, server.family, "picked plugin for the family", known)
        families = [server.family] if server.family else catalog.families
        quirks = {quirk for family in families for quirk in catalog.quirks_of(family)}
        for quirk in sorted(set(server.disable_quirks) - quirks):
            raise source.unknown(f"servers.{name}.disable_quirks", quirk, "quirk", quirks)
        if name in catalog.channels:
            plugin = catalog.channels[name][0]
            raise source.error(f"servers.{name}", f"the plugin {plugin!r} uses this name")

    require_room(config, catalog, Toolbox(catalog, ()))
    servers = [*config.servers, *catalog.channels]
    if (home := config.agent.home) and home.server not in servers:
        raise source.unknown("agent.home.server", home.server, "server", servers)

    # Only a warning, so that a server can be commented out without its rules.
    named = [
        (f"wake[{n}]", each) for n, rule in enumerate(config.wake) for each in rule.server or ()
    ]
    named += [(f"send_tools[{n}]", rule.server) for n, rule in enumerate(config.send_tools)]
    return [
        str(source.unknown(f"{key}.server", pattern, "server", servers))
        for key, pattern in named
        if not any(any_glob((pattern,), name) for name in servers)
    ]


def require_room(config: Config, catalog: Catalog, toolbox: Toolbox) -> None:
    try:
        prompt = system_prompt(config, catalog.modes[config.speech.routing])
        Budget(config.model).taken_by(prompt, toolbox.specs)
    except NoRoom as error:
        raise ConfigError(f"{config.source.name}: {error}") from None
