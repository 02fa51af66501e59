"""Which tools a script may call, as far as its code shows."""

import ast
import re
import warnings

from attrs import frozen

from mcpl_host_scripts import prelude

_TOOL_NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_ROADS_TO_TOOLS = prelude.NAMES | {"tools", "eval", "exec", "globals", "locals", "vars"}


@frozen
class Reading:
    """`names` are the string literals that could each be a tool's whole name.

    `written` are those that stand as `tools["name"]`.
    """

    names: frozenset[str] = frozenset()
    written: frozenset[str] = frozenset()
    picks_at_run_time: bool = False


def read(code: str) -> Reading:
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        # Monty reads a newer Python than the host may, so this could still run.
        return Reading(picks_at_run_time=True)

    names, written, picks = set(), set(), False
    nodes: list[ast.AST] = [tree]
    while nodes:
        match node := nodes.pop():
            case ast.Subscript(ast.Name("tools"), ast.Constant(str(text)) as key, ast.Load()):
                written.add(text)
                nodes.append(key)
            case ast.Name(name):
                picks |= name in _ROADS_TO_TOOLS
            case ast.Constant(str(text)) if _TOOL_NAME.fullmatch(text):
                names.add(text)
            case ast.JoinedStr(parts) if len(parts) > 1:
                nodes += (part for part in parts if not isinstance(part, ast.Constant))
            case _:
                nodes += ast.iter_child_nodes(node)
    return Reading(frozenset(names), frozenset(written & names), picks)
