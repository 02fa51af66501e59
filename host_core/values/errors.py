"""The errors that cross the public API."""

from typing import Literal


class HostError(Exception):
    """The host cannot continue, or cannot do as asked. The message is written for the operator."""


class ConfigError(HostError):
    """A setting or an enabled plugin is wrong. The message names it."""


class NotRunning(HostError):
    """What was asked needs a running host, and there is none."""


class ToolError(Exception):
    """Raised by a tool to fail with a message that the model reads."""


class ArgumentError(ToolError):
    """An error in one argument. The message is the argument's name followed by `problem`.

    The two are kept apart so that a command can name its own option instead.
    """

    def __init__(self, argument: str, problem: str) -> None:
        super().__init__(argument + problem)
        self.argument = argument
        self.problem = problem


class UnknownTarget(ToolError):
    """A name matches no channel, or several. The message lists the candidates."""


class ModelError(Exception):
    """A request to the model failed. `kind` tells the kernel what to do about it.

    - `transient`: the failure should pass by itself. The kernel tries again, after `retry_after`
      seconds if that is given.
    - `context`: the request was too long, so the kernel sends a shorter one.
    - `refused`: something in the request may be the cause, so the kernel looks for it.
    - `fatal`: nothing in the request is the cause, and a person may have to fix it. The kernel
      pauses turns, alerts the operator, and keeps trying.

    Set `may_be_refusal` on a transient failure that the request's content could also have caused,
    such as HTTP status 500. Set `rejected_tool` to the name of a tool that the API will not accept,
    or `max_tools` to the most tools that it takes, and the kernel asks again with fewer.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["transient", "context", "refused", "fatal"] = "fatal",
        retry_after: float | None = None,
        *,
        may_be_refusal: bool = False,
        rejected_tool: str | None = None,
        max_tools: int | None = None,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.may_be_refusal = may_be_refusal or kind == "refused"
        self.rejected_tool = rejected_tool
        self.max_tools = max_tools
