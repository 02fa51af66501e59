"""All that a plugin is given of the host."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

from host_core.values.history import History
from host_core.values.tools import Tool
from send_tool_specs import SendTable


class PluginContext(Protocol):
    @property
    def settings(self) -> Any:
        """`[plugins.NAME]`, as an instance of the class that `mcpl_settings` returned."""

    @property
    def data_dir(self) -> Path:
        """A folder of the plugin's own, made at first use."""

    @property
    def send_tools(self) -> SendTable:
        """The send-tool table as it stands now."""

    @property
    def tools(self) -> Mapping[str, Tool]:
        """Every plugin's tools by name, once the host has started."""

    @property
    def history(self) -> History:
        """All that the agent heard and said. It is there only while the host runs."""
