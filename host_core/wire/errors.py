"""JSON-RPC's error codes, and the ways in which a request can fail."""

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNAVAILABLE = -32030
TOO_LARGE = -32031


class RpcError(Exception):
    """A JSON-RPC error, either received as an answer or raised to give one."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class ExpectedRefusal(RpcError):
    """A refusal that is nobody's mistake, so the peer does not log it as a warning."""


class LinkClosed(Exception):
    """The connection has closed."""


class NotSent(Exception):
    """The request never left the host, so it certainly had no effect."""


class NotAnswering(NotSent):
    """The request was not sent, because the server has answered nothing since a timeout."""


class NoAnswer(Exception):
    """The request was sent and no answer came, so it may have taken effect."""


def is_retryable(error: BaseException | None) -> bool:
    """Whether the same request, on the same connection, might succeed later."""
    hopeless = (METHOD_NOT_FOUND, INVALID_PARAMS)
    if isinstance(error, RpcError):
        return error.code not in hopeless
    return isinstance(error, NoAnswer | NotAnswering)


def unknown_method(method: str) -> RpcError:
    return ExpectedRefusal(METHOD_NOT_FOUND, f"Method not found: {method}")
