"""The names under which servers' tools are offered to the model."""

import hashlib
import json
import re
from functools import lru_cache


@lru_cache(maxsize=4096)
def offered_name(server_id: str, tool: str, *, taken: bool = False) -> str:
    """`SERVER--TOOL` if providers accept that and it splits only one way. Else it gets a hash."""
    name = f"{server_id}--{tool}"
    splits_one_way = name.index("--") == len(server_id)
    if splits_one_way and not taken and re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        return name
    digest = hashlib.sha256(json.dumps([server_id, tool]).encode()).hexdigest()[:8]
    prefix, bare = (re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in (server_id[:20], tool))
    return f"{f'{prefix}--{bare}'[:55]}_{digest}"
