"""The tools in which the agent writes to itself."""

from host_core import Block, ToolCall

PRIVATE_TOOLS = ("think", "journal", "skip_reply", "private_note")

_LABELS = tuple(f"[{name}] " for name in PRIVATE_TOOLS)


def note_in(block: Block) -> str | None:
    """The name must be exact: a server's `notes--journal` is some other tool."""
    if not isinstance(block, ToolCall) or block.name not in PRIVATE_TOOLS:
        return None
    values = (value for value in block.arguments.values() if isinstance(value, str))
    return "\n".join(f"[{block.name}] {value}" for value in values if value.strip())


def may_hold_note(text: str) -> bool:
    return any(label in text for label in _LABELS)
