"""Checks the settings that depend on what plugins contribute."""

from host_core.config import Config
from host_core.config.sections import any_glob
from host_core.context.budget import Budget, ContextTooSmall
from host_core.context.prompts import system_prompt
from host_core.plugins.catalog import Catalog
from host_core.turns.tools import OfferedTools
from host_core.values.access import OWNER
from host_core.values.errors import ConfigError
from host_core.values.parsing import suggestion


def validate(config: Config, catalog: Catalog) -> list[str]:
    """Raises `ConfigError` for a mistake in the settings, and returns warnings."""
    source = config.source
    source.data_dir()  # Refuse a wrong path now, and not when the store opens.
    for key, model in config.models.items():
        if (provider := model.provider) not in catalog.models:
            raise source.error(
                f"{key}.provider",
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

    require_context_fits(config, catalog, OfferedTools(catalog, ()))
    servers = [*config.servers, *catalog.channels]
    for key, place in {"home": config.agent.home, "alerts": config.agent.alerts}.items():
        if place and place.server not in servers:
            raise source.unknown(f"agent.{key}.server", place.server, "server", servers)

    circles = {"shared", *(rule.name for rule in config.circles)}
    for number, circle in enumerate(config.circles):
        for name in (each for each in circle.reads if each != "*" and each not in circles):
            raise source.unknown(f"circles[{number}].reads", name, "circle", circles)

    _check_groups(config)
    for key, model in config.models.items():
        if config.agent.max_cost_per_day and model.price is None:
            raise source.error(f"{key}.price", "missing, and agent.max_cost_per_day needs it")

    # A rule for an unknown server is only a warning, so that a server can be commented out alone.
    named = [
        (f"{key}[{n}]", each)
        for key in ("wake", "circles", "read_tools")
        for n, rule in enumerate(getattr(config, key))
        for each in rule.server or ()
    ]
    named += [(f"send_tools[{n}]", rule.server) for n, rule in enumerate(config.send_tools)]
    unknown = [(key, p) for key, p in named if not any(any_glob((p,), name) for name in servers)]
    unknown += [
        (f"people.{group}[{n}]", member.server)
        for group, members in config.people.items()
        for n, member in enumerate(members)
        if member.server not in servers
    ]
    return [str(source.unknown(f"{key}.server", name, "server", servers)) for key, name in unknown]


def _check_groups(config: Config) -> None:
    """Refuses a misspelt group, because a denial for it would silently deny nothing."""
    groups = {OWNER, *config.people}
    for table in "wake", "permissions":
        for number, rule in enumerate(getattr(config, table)):
            for name in (each for each in rule.people or () if each not in groups):
                raise config.source.unknown(f"{table}[{number}].people", name, "group", groups)
    for number, member in enumerate(config.people.get(OWNER, ())):
        if "*" in member.author:
            problem = "'*' would make everyone an owner. Give each owner's id"
            raise config.source.error(f"people.{OWNER}[{number}].author", problem)


def require_context_fits(config: Config, catalog: Catalog, tools: OfferedTools) -> None:
    """Raises `ConfigError` if the system prompt and the tools leave too few tokens for messages."""
    try:
        prompt = system_prompt(config, catalog)
        for key, model in config.models.items():
            Budget(model, key).fixed_cost(prompt, tools.specs)
    except ContextTooSmall as error:
        raise ConfigError(f"{config.source.name}: {error}") from None
