"""All that a plugin is given of the host."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from attrs import frozen

from host_core.values.inbound import Author
from host_core.values.places import Place
from send_tool_specs import SendTable

Purpose: TypeAlias = Literal["search", "semantic"]
MessageKind: TypeAlias = Literal["heard", "said", "result", "notice", "inner"]
"""From a server; from the model; a tool's result; from the host; a call made by another tool."""


@frozen(kw_only=True)
class HistoryEntry:
    """A stored message, rendered as text."""

    cursor: int
    kind: MessageKind
    time: str
    author: Author | None
    place: Place | None
    text: str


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

    async def history(
        self, after: int = 0, limit: int = 100, purpose: Purpose = "search"
    ) -> Sequence[HistoryEntry]:
        """Stored messages past the cursor `after`, in order of arrival."""
