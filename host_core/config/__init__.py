"""The operator's settings, read from a TOML file or a mapping."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

from attrs import field, frozen

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.config.reading import Source
from host_core.config.sections import (
    AgentSettings,
    PluginChoice,
    Sections,
    SendToolRule,
    ServerSettings,
    SpeechSettings,
    WakeRule,
)
from host_core.values.model import ModelSettings


@frozen(kw_only=True)
class Config:
    """Validated settings. Make one with `load` or `from_mapping`; both raise `ConfigError`."""

    source: Source = field(repr=False)
    agent: AgentSettings
    model: ModelSettings
    plugins: PluginChoice
    speech: SpeechSettings
    servers: Mapping[str, ServerSettings]
    wake: tuple[WakeRule, ...]
    send_tools: tuple[SendToolRule, ...]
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
        return cls(
            source=source,
            agent=sections.agent,
            model=sections.model,
            plugins=source.plugin_choice(),
            speech=sections.speech,
            servers=sections.servers,
            wake=sections.wake,
            send_tools=sections.send_tools,
        )

    @property
    def data_dir(self) -> Path:
        return self.source.data_dir()
