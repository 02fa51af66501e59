"""Describes send tools: the tools of a chat server that post the agent's text.

A plugin declares each one as a `SendTool`, and the host collects them in a `SendTable`.
"""

from send_tool_specs.table import ConflictingRows, Row, SendTable, SendTool, bare_name

__all__ = ["ConflictingRows", "Row", "SendTable", "SendTool", "bare_name"]
