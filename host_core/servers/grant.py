"""What a server may do (SPEC 5.4 and 6.4)."""

import re
from collections.abc import Collection, Iterable, Mapping, Set

from attrs import evolve, field, frozen

from host_core.values.capabilities import PATHS, covers, matches
from host_core.values.events import Impact
from host_core.values.servers import Manifest
from host_core.wire.errors import RpcError

FEATURE_SET_DISABLED = -32001
CAPABILITY_DENIED = -32002
UNKNOWN_FEATURE_SET = -32003
CHANNEL_NOT_PERMITTED = -32017

_WITHHELD = ("contextHooks", "inferenceRequest")


def predates_policy(manifest: Manifest) -> bool:
    """Before 0.5, a server did not wait for a grant, `uses` was a hint, and a version optional."""
    return re.match(r"0\.[0-4](\D|$)|$", manifest.version) is not None


@frozen
class Grant:
    capabilities: frozenset[str] = frozenset()
    denied: frozenset[str] = frozenset()
    enabled: Mapping[str, bool] = field(factory=dict)
    uses: Mapping[str, Collection[str]] = field(factory=dict)

    def __contains__(self, path: str) -> bool:
        return path in self.capabilities

    def __and__(self, other: "Grant") -> "Grant":
        enabled = {name: on and self.enabled.get(name, False) for name, on in other.enabled.items()}
        return evolve(other, capabilities=self.capabilities & other.capabilities, enabled=enabled)

    def as_policy(self) -> dict[str, list[str]]:
        return {
            "effectiveCapabilities": sorted(self.capabilities),
            "deniedCapabilities": sorted(self.denied),
            "enabled": [name for name, enabled in self.enabled.items() if enabled],
            "disabled": [name for name, enabled in self.enabled.items() if not enabled],
        }

    def require(self, path: str) -> None:
        if path not in self:
            raise RpcError(CAPABILITY_DENIED, f"Capability denied: {path}", {"capability": path})

    def require_use(self, feature_set: str, path: str) -> None:
        data = {"featureSet": feature_set}
        if feature_set not in self.enabled:
            raise RpcError(UNKNOWN_FEATURE_SET, f"Unknown feature set: {feature_set}", data)
        if not self.enabled[feature_set]:
            raise RpcError(FEATURE_SET_DISABLED, f"Feature set not enabled: {feature_set}", data)
        if path not in self.uses[feature_set]:
            problem = f"Feature set {feature_set} does not list {path} in `uses`"
            raise RpcError(CAPABILITY_DENIED, problem, data | {"capability": path})


def negotiate(manifest: Manifest, allow: Iterable[str], deny: Iterable[str]) -> Grant:
    """A denial covers all beneath it. An allowance is exact, so a slip can only grant less."""

    def permitted(path: str) -> bool:
        by_default = not any(covers(parent, path) for parent in _WITHHELD)
        allowed = by_default or any(matches(pattern, path) for pattern in allow)
        return allowed and not any(covers(pattern, path) for pattern in deny)

    offered = manifest.capabilities & PATHS
    granted = frozenset(filter(permitted, offered))
    denied, sets = offered - granted, manifest.feature_sets
    if predates_policy(manifest):
        enabled = {name: denied.isdisjoint(uses) for name, uses in sets.items()}
        return Grant(granted, denied, enabled, dict.fromkeys(sets, granted))
    enabled = {name: bool(uses) and granted.issuperset(uses) for name, uses in sets.items()}
    return Grant(granted, denied, enabled, sets)


def why_off(uses: Collection[str], grant: Grant, deny: Collection[str]) -> str:
    """Of a feature set."""

    def cause(path: str) -> str:
        if path not in grant.denied:
            return "the server does not advertise"
        is_denied = any(covers(pattern, path) for pattern in deny)
        return "is in `deny`" if is_denied else "is granted only if it is in `allow`"

    missing = (f"{path}, which {cause(path)}" for path in sorted(set(uses) - grant.capabilities))
    return f"it uses {', and '.join(missing)}" if uses else "it lists no `uses`"


def impacts(before: Grant, after: Grant) -> tuple[Impact, ...]:
    """What a change of manifest has come to (SPEC 17.6)."""
    was_on, is_on = ({n for n, on in each.enabled.items() if on} for each in (before, after))
    found: list[tuple[Set[str], str, str]] = [
        (before.capabilities - after.capabilities, "capability-revoked", "applied"),
        (after.capabilities - before.capabilities, "capability-expansion-pending", "applied"),
        (after.denied - before.denied, "capability-expansion-pending", "decision-needed"),
        (was_on - is_on, "feature-degraded", "applied"),
        (is_on - was_on, "feature-restored", "applied"),
    ]
    return tuple((kind, name, fate) for names, kind, fate in found for name in sorted(names))
