"""Recognises the agent's private notes: what it writes to itself in tools such as `think`."""

from host_core import Block, ToolCall

PRIVATE_TOOLS = ("think", "journal", "skip_reply", "private_note")

_LABELS = tuple(f"[{name}] " for name in PRIVATE_TOOLS)


def render_note(block: Block) -> str | None:
    """Returns a private tool's text arguments as `[think] words`, or None for any other block.

    The name must match exactly, because a server's tool such as `notes--journal` is a different
    tool.
    """
    if not isinstance(block, ToolCall) or block.name not in PRIVATE_TOOLS:
        return None
    values = (value for value in block.arguments.values() if isinstance(value, str))
    return "\n".join(f"[{block.name}] {value}" for value in values if value.strip())


def may_hold_note(text: str) -> bool:
    """Returns whether rendered text has a note's label, which ordinary prose could also have."""
    return any(label in text for label in _LABELS)
