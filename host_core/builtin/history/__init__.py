"""The tools with which the agent finds what it heard and said."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import Any

from host_core import Content, History, PluginContext, Round, Tool, hookimpl
from host_core.builtin.arguments import Arguments, only, schema, string
from host_core.builtin.history import answers, fitting

Answer = Callable[[History, Arguments, Round], Awaitable[str | Sequence[Content]]]

_TEXT, _COUNT, _FLAG = {"type": "string"}, {"type": "integer"}, {"type": "boolean"}
_NAMES = {"type": "array", "items": _TEXT}
_FORMAT = {"type": "string", "enum": fitting.FORMATS}
_ORDER = {"type": "string", "enum": answers.ORDERS}
_RANGE: dict[str, Mapping[str, Any]] = {
    "from": string("ISO 8601 date or time, in UTC."),
    "to": string("Included."),
    "channelId": string("An id or a label."),
    "serverId": _TEXT,
}
_SCOPE: dict[str, Mapping[str, Any]] = {
    **_RANGE,
    "threadId": _TEXT,
    "author": _NAMES,
    "excludeAuthor": _NAMES,
}


@hookimpl
def mcpl_tools(context: PluginContext) -> list[Tool]:
    tool = partial(_tool, context)
    return [
        tool(
            answers.search,
            "Finds a substring in all that you heard and said, newest first. "
            "For the next page, repeat the call with cursor set to nextCursor.",
            "query",
            query=_TEXT,
            **_SCOPE,
            regex=_FLAG,
            caseSensitive=_FLAG,
            wholeWord=_FLAG,
            order=_ORDER,
            limit=_COUNT,
            cursor=_TEXT,
        ),
        tool(
            answers.extract,
            "Reads past messages: a range, oldest first, or those around one id. As text, a call "
            "that sent your words reads [NAME] words, and any other call [tool_use: NAME].",
            **_SCOPE,
            order=_ORDER,
            limit=_COUNT,
            offset=_COUNT,
            cursor=_TEXT,
            aroundId=_TEXT,
            before=_COUNT,
            after=_COUNT,
            allChannels=_FLAG,
            format=_FORMAT,
        ),
        tool(
            answers.read,
            "Reads one past message or tool result in full, from an offset in characters.",
            "id",
            id=_TEXT,
            offset=_COUNT,
            format=_FORMAT,
        ),
        tool(answers.stats, "Counts past messages by channel.", **_RANGE),
    ]


def _tool(
    context: PluginContext,
    answer: Answer,
    description: str,
    /,
    *required: str,
    **properties: Mapping[str, Any],
) -> Tool:
    async def run(arguments: Arguments, round: Round) -> str | Sequence[Content]:
        only(arguments, *properties)
        return await answer(context.history, arguments, round)

    return Tool(
        name=f"history--{answer.__name__}",
        description=description,
        input_schema=schema(*required, **properties),
        run=run,
    )
