"""One server's lines in the host's log."""

import logging
import time
from typing import Any

from host_core.values.text import printable, redacted

LONGEST_LINE = 2000
LINES_A_SECOND = 200


class ServerLog(logging.LoggerAdapter[logging.Logger]):
    """Names the server on each line, and keeps out its secrets, control sequences and floods."""

    def __init__(self, server_id: str, secrets: frozenset[str]) -> None:
        super().__init__(logging.getLogger("mcpl_host.servers"))
        self._server_id = server_id
        self._secrets = secrets
        self._second = self._lines = 0

    def clean(self, text: str) -> str:
        return printable(redacted(text, self._secrets)[:LONGEST_LINE]).replace("\n", "\\n")

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(level) and not (
            logging.DEBUG < level < logging.ERROR and self._floods()
        ):
            line = self.clean(str(msg) % args if args else str(msg))
            extra = {"server_id": self._server_id}
            self.logger.log(level, "%s: %s", self._server_id, line, extra=extra, **kwargs)

    def _floods(self) -> bool:
        if (second := int(time.monotonic())) != self._second:
            self._second, self._lines = second, 0
        self._lines += 1
        if self._lines == LINES_A_SECOND + 1:
            self.logger.warning("%s: too many lines; leaving some out", self._server_id)
        return self._lines > LINES_A_SECOND
