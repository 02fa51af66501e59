"""Reads the names of people and channels in the server's text.

Newer builds write a name as a JSON string, unless it needs no quoting.
"""

import json
import re

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'


def unquote(name: str) -> str:
    """Decodes a name that is written as a JSON string, and returns any other name unchanged."""
    try:
        return str(json.loads(name)) if re.fullmatch(QUOTED, name) else name
    except ValueError:
        return name
