"""The errors that cross the public API."""

from typing import Literal


class HostError(Exception):
    """The host cannot go on. The message is written for the operator."""


class ConfigError(HostError):
    """A setting or a picked plugin is wrong. The message names it."""


class ToolError(Exception):
    """Raised by a tool to fail with a message that the model reads."""


class UnknownTarget(ToolError):
    """A name matches no channel, or several. The message lists the candidates."""


class ModelError(Exception):
    """A request to the model failed.

    The kernel retries a `transient` failure, after `retry_after` seconds if that is given.
    `context` means that the request was too long, `refused` that something in it may be to blame,
    and `fatal` that nothing in it is. A transient failure `may_be_refusal`, as status 500 can be.
    """

    def __init__(
        self,
        message: str,
        kind: Literal["transient", "context", "refused", "fatal"] = "fatal",
        retry_after: float | None = None,
        *,
        may_be_refusal: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.retry_after = retry_after
        self.may_be_refusal = may_be_refusal or kind == "refused"
