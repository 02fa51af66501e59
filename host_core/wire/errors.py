"""The ways in which a request can fail."""

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
UNAVAILABLE = -32030
TOO_LARGE = -32031


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.data = data


class LinkClosed(Exception):
    """The other end is gone."""


class NotSent(Exception):
    """The request never left the host."""


class NotAnswering(NotSent):
    """It was kept back, because an earlier one has timed out and none has been answered since."""


class NoAnswer(Exception):
    """The request may have taken effect."""


def may_pass(error: BaseException | None) -> bool:
    """Whether the same request, on the same connection, might do better later."""
    hopeless = (METHOD_NOT_FOUND, INVALID_PARAMS)
    if isinstance(error, RpcError):
        return error.code not in hopeless
    return isinstance(error, NoAnswer | NotAnswering)


def unknown_method(method: str) -> RpcError:
    return RpcError(METHOD_NOT_FOUND, f"Method not found: {method}")
