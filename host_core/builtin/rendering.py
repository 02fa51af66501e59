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
        case Text(text) | ToolResult(text=text):
            return text
        case Image():
            return "[image]"
        case Attachment(summary):
            return f"[attachment: {summary}]"
        case ToolCall(name=name):
            tool = block.server_tool or name
            words = context.send_tools.words(tool, block.arguments, block.server_id)
            if words is None:
                return f"[tool_use: {name}]"
            return f"[{bare_name(tool) if purpose == 'semantic' else name}] {words}"
    return ""
