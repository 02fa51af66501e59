"""The default text for each stored block, which is what history searches and shows."""

from host_core import (
    Attachment,
    Block,
    Image,
    PluginContext,
    Purpose,
    Text,
    ToolCall,
    ToolResult,
    hookimpl,
)
from send_tool_specs import bare_name


@hookimpl
def mcpl_render(block: Block, purpose: Purpose, context: PluginContext) -> str:
    """Returns a block's text, or the words of a send. Other blocks get only a label.

    The semantic index gets no labels, since they have no meaning to search by.
    """
    match block:
        case Text(text):
            return text
        case ToolCall(name=name):
            tool = block.server_tool or name
            if words := context.send_tools.words(tool, block.arguments, block.server_id):
                return f"[{bare_name(tool) if purpose == 'semantic' else name}] {words}"
    return "" if purpose == "semantic" else _label(block)


def _label(block: Block) -> str:
    """Returns a short label for a block, without a call's arguments or a result's body.

    Those are full of ids, paths and the results of earlier searches, which would crowd out the real
    hits.
    """
    match block:
        case ToolCall(name=name):
            return f"[tool_use: {name}]"
        case ToolResult(name=name, is_error=is_error):
            return f"[tool_result{name and ': '}{name}{', error' if is_error else ''}]"
        case Attachment(summary):
            return f"[attachment: {summary}]"
    return "[image]" if isinstance(block, Image) else "[thinking]"
