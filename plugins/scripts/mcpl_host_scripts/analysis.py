"""Works out from a script's code, before it runs, which tools it may call.

That decides whether the round's prose must wait for the script, and whether the script keeps its
place in the order of the round's sends.
"""

import ast
import re
import warnings
from collections.abc import Callable
from functools import lru_cache

from attrs import frozen

from host_core import PluginContext, RoutingMode
from mcpl_host_scripts import prelude

CACHED_SCRIPTS = 16

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
# A script that uses one of these names can reach a tool without writing `tools["name"]`.
_INDIRECT_ACCESS = prelude.NAMES | {"tools", "eval", "exec", "globals", "locals", "vars"}


class Analyzer:
    """Answers questions about a script from its code, the send-tool table and the host's tools."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._scan = lru_cache(CACHED_SCRIPTS)(_scan)

    def delays_prose(self, code: str, mode: RoutingMode) -> bool:
        """Returns whether the script may call a tool that would stop the round's prose."""
        use = self._scan(code)
        return (mode.speaks and use.picks_at_run_time) or any(
            self._can_stop_prose(name, mode) for name in use.names
        )

    def sends(self, code: str) -> bool:
        """Returns whether the script may make a send, whether or not that would silence prose."""
        use, table, tools = self._scan(code), self._context.send_tools, self._context.tools
        return use.picks_at_run_time or any(
            table.find(name) or (name in tools and tools[name].sends) for name in use.names
        )

    def tools_in(self, code: str) -> frozenset[str]:
        """Returns the names that appear in the code as `tools["name"]`."""
        return self._scan(code).subscripts

    def late_call_check(self, code: str, mode: RoutingMode) -> Callable[[str], bool]:
        """Returns a function that says whether it is too late for this script to call a tool.

        It is too late if the prose should have waited for that tool, but has gone ahead. That can
        happen because a tool may become a send while the script runs, and because the scan may miss
        a way to reach `tools`.
        """
        has_waited = self.delays_prose(code, mode)
        return lambda name: not has_waited and self._can_stop_prose(name, mode)

    def _can_stop_prose(self, name: str, mode: RoutingMode) -> bool:
        if not mode.speaks:
            return False
        if send_row := self._context.send_tools.find(name):
            return mode.sends_silence and send_row.tool.silences
        # This covers host tools such as skip_reply and drafts. Their `delays_prose` cannot be
        # asked, since the arguments are not known yet, so any call is assumed to count.
        tool = self._context.tools.get(name)
        return tool is not None and tool.delays_prose is not None


@frozen
class _ToolUse:
    """What a script's code shows about the tools that it may call.

    `names` has each string literal that could be a tool's whole name, and `subscripts` has those
    that appear as `tools["name"]`. If `picks_at_run_time` is true, the script could call any tool.
    """

    names: frozenset[str] = frozenset()
    subscripts: frozenset[str] = frozenset()
    picks_at_run_time: bool = False


def _scan(code: str) -> _ToolUse:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Monty may accept newer syntax than the host's Python does, so the script could still run.
        return _ToolUse(picks_at_run_time=True)

    names, subscripts, picks = set(), set(), False
    nodes: list[ast.AST] = [tree]
    while nodes:
        match node := nodes.pop():
            case ast.Subscript(ast.Name("tools"), ast.Constant(str(text)) as key, ast.Load()):
                subscripts.add(text)
                nodes.append(key)
            case ast.Name(name):
                picks |= name in _INDIRECT_ACCESS
            case ast.Constant(str(text)) if _TOOL_NAME.fullmatch(text):
                names.add(text)
            case ast.JoinedStr(parts) if len(parts) > 1:
                # The fixed parts of an f-string are only fragments, so they name no tool.
                nodes += (part for part in parts if not isinstance(part, ast.Constant))
            case _:
                nodes += ast.iter_child_nodes(node)
    return _ToolUse(frozenset(names), frozenset(subscripts & names), picks)
