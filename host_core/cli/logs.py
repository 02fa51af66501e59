"""Writes the log to standard error, without secrets, as text or as one JSON object to a line."""

import json
import logging
from collections.abc import Collection
from datetime import UTC, datetime

from host_core.values.text import printable, redacted


def to_stderr(log_format: str, level: int, secrets: Collection[str]) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Json(secrets) if log_format == "json" else _Text(secrets))
    # Libraries stay at WARNING: below it, HTTP clients log their requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("mcpl_host").setLevel(level)
    logging.captureWarnings(True)


class _Text(logging.Formatter):
    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that no text can pass for a line of the log's own.
        return printable(redacted(super().format(record), self._secrets)).replace("\n", "\n    ")


class _Json(_Text):
    def format(self, record: logging.LogRecord) -> str:
        texts = {"message": record.getMessage()}
        if record.exc_info:
            texts["traceback"] = self.formatException(record.exc_info)
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        about = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        if server_id := getattr(record, "server_id", None):
            about["server_id"] = server_id
        return json.dumps(about | {key: redacted(t, self._secrets) for key, t in texts.items()})
