"""The tool `code_execution`."""

from collections.abc import Mapping
from typing import Any

from host_core import PluginContext, Round, RoutingMode, Tool, ToolError
from mcpl_host_scripts.holds import Holds
from mcpl_host_scripts.runner import Runner
from mcpl_host_scripts.settings import Settings

UNWINDING_SECONDS = 30

DESCRIPTION = (
    "Runs Python in a fresh sandbox with no files, network or environment. You get what it prints "
    'and its last expression. Call any of your tools as `await tools["name"]({{"arg": 1}})`: that '
    "gives the result's text (json.loads it if it is JSON) or raises RuntimeError. asyncio.gather "
    "overlaps calls; any unfinished at the end are cancelled. Imports: asyncio base64 bisect "
    "collections copy csv dataclasses datetime decimal functools hashlib itertools json math "
    "random re statistics time typing unicodedata, some only in part: asyncio has run, gather, "
    "sleep, wait and create_task. Missing: yield, del, async with, async for, super, exit, method "
    "decorators, subclassing built-ins (Exception too), asyncio.wait_for, Task.cancel, "
    "gather(return_exceptions=). Generator expressions are not lazy. "
    "Limits: {0.timeout_seconds:g} s, {0.max_calls} calls, "
    "{0.max_output_chars} characters of output."
)
SCHEMA = {"type": "object", "properties": {"code": {"type": "string"}}, "required": ["code"]}


def script_tool(context: PluginContext, runner: Runner) -> Tool:
    settings: Settings = context.settings
    holds = Holds(context)

    def refusal(arguments: Mapping[str, Any]) -> str | None:
        code = arguments.get("code")
        if not isinstance(code, str) or not code.strip():
            return "code must be a string that is not blank"
        return settings.passed("max_code_chars") if len(code) > settings.max_code_chars else None

    def delays_prose(arguments: Mapping[str, Any], mode: RoutingMode) -> bool:
        return not refusal(arguments) and holds.delays_prose(arguments["code"], mode)

    def sends(arguments: Mapping[str, Any]) -> bool:
        return not refusal(arguments) and holds.sends(arguments["code"])

    async def run(arguments: Mapping[str, Any], round: Round) -> str:
        if reason := refusal(arguments):
            raise ToolError(f"The script was not run: {reason}.")
        code = arguments["code"]
        report = await runner.run(code, round, holds.too_late_for(code, round.mode))
        report.written = holds.written_in(code)
        if report.failure:
            raise ToolError(report.text)
        return report.text

    return Tool(
        name="code_execution",
        description=DESCRIPTION.format(settings),
        input_schema=SCHEMA,
        run=run,
        delays_prose=delays_prose,
        sends=sends,
        timeout_seconds=settings.timeout_seconds + UNWINDING_SECONDS,
    )
