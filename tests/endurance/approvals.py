"""Reads the requests for approval from the store, since no command lists the settled ones."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

from endurance.scripts import words_in

OPEN = "pending", "approved", "running"

_APPROVALS = """
    SELECT approvals.id, state, coalesce(approvals.text, approvals.call), draft_id, expires,
        turns.started, messages.content
    FROM approvals LEFT JOIN turns ON turns.id = made_in
        LEFT JOIN messages ON messages.id = result_id
"""


class Approval(NamedTuple):
    """A stored request. `began` is when its call did, and `error` is its result if that failed."""

    id: str
    state: str
    words: list[str]
    draft_id: str | None
    expires: datetime
    began: datetime | None
    error: str | None

    def __str__(self):
        return f"request {self.id} for {self.words[0]}, {self.state}"

    __repr__ = __str__


def read_approvals(host):
    return [
        Approval(
            id,
            state,
            words_in(act),
            draft_id,
            datetime.fromtimestamp(expires, UTC),
            began and datetime.fromisoformat(began),
            result if result and json.loads(result)[0].get("is_error") else None,
        )
        for id, state, act, draft_id, expires, began, result in host.query(_APPROVALS)
    ]
