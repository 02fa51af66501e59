"""Conditions on the `entries` table. What a user wrote is only ever a parameter."""

from typing import Self

from attrs import frozen

from host_core.history import entries, matching
from host_core.values.history import HistoryScope


@frozen
class Filter:
    sql: str = "1"
    parameters: tuple[object, ...] = ()

    def where(self, condition: str, *parameters: object) -> Self:
        return type(self)(f"{self.sql} AND ({condition})", self.parameters + parameters)


def within(scope: HistoryScope) -> Filter:
    found = Filter()
    for condition, value in (
        ("server_id = ?", scope.server_id),
        ("channel_id = ?", scope.channel_id),
        ("thread_id = ?", scope.thread_id),
        ("time >= ?", scope.since and entries.milliseconds(scope.since)),
        ("time <= ?", scope.until and entries.milliseconds(scope.until)),
    ):
        if value is not None:
            found = found.where(condition, value)
    for truth, names in ("IS 1", scope.authors), ("IS NOT 1", scope.excluded_authors):
        if folded := sorted({matching.fold(name) for name in names}):
            listed = f"({', '.join('?' * len(folded))})"
            is_listed = f"(folded_author_id IN {listed} OR folded_author_name IN {listed})"
            found = found.where(f"{is_listed} {truth}", *folded, *folded)
    return found
