"""The default form of each block in history."""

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
    match block:
        case Text(text):
            return text
        case ToolCall(name=name):
            tool = block.server_tool or name
            if words := context.send_tools.words(tool, block.arguments, block.server_id):
                return f"[{bare_name(tool) if purpose == 'semantic' else name}] {words}"
    return "" if purpose == "semantic" else _label(block)


def _label(block: Block) -> str:
    """Never arguments or a result's body: ids, paths and earlier searches would fill every hit."""
    match block:
        case ToolCall(name=name):
            return f"[tool_use: {name}]"
        case ToolResult(name=name, is_error=is_error):
            return f"[tool_result{name and ': '}{name}{', error' if is_error else ''}]"
        case Attachment(summary):
            return f"[attachment: {summary}]"
    return "[image]" if isinstance(block, Image) else "[thinking]"
