"""Whether a round's prose waits for a script, and whether the script is one of its sends."""

from collections.abc import Callable
from functools import lru_cache

from host_core import PluginContext, RoutingMode
from mcpl_host_scripts.reading import read

REMEMBERED_SCRIPTS = 16


class Holds:
    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._read = lru_cache(REMEMBERED_SCRIPTS)(read)

    def delays_prose(self, code: str, mode: RoutingMode) -> bool:
        reading = self._read(code)
        return (mode.speaks and reading.picks_at_run_time) or any(
            self._can_stop_prose(name, mode) for name in reading.names
        )

    def sends(self, code: str) -> bool:
        reading, table, tools = self._read(code), self._context.send_tools, self._context.tools
        return reading.picks_at_run_time or any(
            table.find(name) or (name in tools and tools[name].sends) for name in reading.names
        )

    def written_in(self, code: str) -> frozenset[str]:
        return self._read(code).written

    def too_late_for(self, code: str, mode: RoutingMode) -> Callable[[str], bool]:
        """Says of a tool that the prose should have waited for it, and did not.

        A tool can become a send while a script runs, and a reading can miss a road to `tools`.
        """
        has_waited = self.delays_prose(code, mode)
        return lambda name: not has_waited and self._can_stop_prose(name, mode)

    def _can_stop_prose(self, name: str, mode: RoutingMode) -> bool:
        if not mode.speaks:
            return False
        if row := self._context.send_tools.find(name):
            return mode.sends_silence and row.tool.silences
        # Such as skip_reply and drafts. Their arguments are not known yet, so any may count.
        tool = self._context.tools.get(name)
        return tool is not None and tool.delays_prose is not None
