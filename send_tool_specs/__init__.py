"""Which tool calls carry an agent's words, and whether they silence its prose."""

from send_tool_specs.row import SendTool, bare_name
from send_tool_specs.table import ConflictingRows, Row, SendTable

__all__ = ["ConflictingRows", "Row", "SendTable", "SendTool", "bare_name"]
