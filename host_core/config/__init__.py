"""The operator's settings, read from a TOML file or a mapping."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from attrs import define, evolve, field, fields_dict, frozen

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.config.reading import Source
from host_core.config.sections import (
    AgentSettings,
    CircleRule,
    Member,
    PermissionRule,
    PluginChoice,
    PrivacySettings,
    ReadToolRule,
    Sections,
    SendToolRule,
    ServerSettings,
    SpeechSettings,
    WakeRule,
)
from host_core.values.model import ModelSettings

INHERITED = ("context_tokens", "max_output_tokens", "timeout_seconds", "idle_seconds")
"""The keys that a fallback takes from `[model]`, unless it gives its own."""


@frozen(kw_only=True)
class Config:
    """Validated settings. Make one with `load` or `from_mapping`; both raise `ConfigError`."""

    source: Source = field(repr=False)
    agent: AgentSettings
    model: ModelSettings
    fallbacks: tuple[ModelSettings, ...]
    cooldown_seconds: float
    plugins: PluginChoice
    speech: SpeechSettings
    servers: Mapping[str, ServerSettings]
    wake: tuple[WakeRule, ...]
    send_tools: tuple[SendToolRule, ...]
    privacy: PrivacySettings = field(factory=PrivacySettings)
    circles: tuple[CircleRule, ...] = ()
    read_tools: tuple[ReadToolRule, ...] = ()
    people: Mapping[str, tuple[Member, ...]] = field(factory=dict)
    permissions: tuple[PermissionRule, ...] = ()
    clock: Clock = field(default=SYSTEM_CLOCK, repr=False)
    """Not a setting: the test kit replaces it to move one host's time."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a configuration file."""
        return cls._read(Source.from_file(Path(path)))

    @classmethod
    def from_mapping(cls, data: Mapping[str, Any], folder: str | os.PathLike[str] = ".") -> Self:
        """Reads the same tables that a file has. Paths in them are relative to `folder`."""
        return cls._read(Source("settings", Path(folder).absolute(), data))

    @classmethod
    def _read(cls, source: Source) -> Self:
        sections = source.parse(Sections, {**source.data, "plugins": {}})
        table, written = sections.model, source.data["model"].get("fallbacks", ())
        return cls(
            source=source,
            agent=sections.agent,
            model=ModelSettings(**{key: getattr(table, key) for key in fields_dict(ModelSettings)}),
            fallbacks=tuple(
                evolve(
                    fallback, **{key: getattr(table, key) for key in INHERITED if key not in given}
                )
                for fallback, given in zip(table.fallbacks, written, strict=True)
            ),
            cooldown_seconds=table.cooldown_seconds,
            plugins=source.plugin_choice(),
            speech=sections.speech,
            servers=sections.servers,
            wake=sections.wake,
            send_tools=sections.send_tools,
            privacy=sections.privacy,
            circles=sections.circles,
            read_tools=sections.read_tools,
            people=sections.people,
            permissions=sections.permissions,
        )

    @property
    def models(self) -> dict[str, ModelSettings]:
        """Every model in order of preference, under its key in the file."""
        fallbacks = {f"model.fallbacks[{n}]": each for n, each in enumerate(self.fallbacks)}
        return {"model": self.model, **fallbacks}

    @property
    def data_dir(self) -> Path:
        return self.source.data_dir()


@define
class CurrentConfig:
    """Holds the settings that are in effect.

    A reload replaces `config` between turns, so a part reads it at each use and keeps no copy.
    """

    config: Config
