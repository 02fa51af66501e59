"""The code that runs in a worker process. The host imports this module, and none of those below it.

A worker reads one job as a line of JSON, and then the file as base64. It writes each record of its
result as a line of JSON, as soon as it has it. A record with a `problem` is always the last.
"""

from typing import Any, TypeAlias

Record: TypeAlias = dict[str, Any]


class Problem(Exception):
    """Why a file cannot be converted. The model reads the message after the word "because"."""
