"""Newer builds write a name as a JSON string, unless it is plain."""

import json
import re

QUOTED = r'"(?:[^"\\\n]|\\.)*+"'


def unquoted(shown: str) -> str:
    try:
        return str(json.loads(shown)) if re.fullmatch(QUOTED, shown) else shown
    except ValueError:
        return shown
