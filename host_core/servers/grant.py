"""Decides what a server may do. Nothing here does I/O.

A server's manifest advertises capabilities, and groups them into named feature sets. The grant is
the part of those that the operator's settings allow (MCPL specification, sections 5.4 and 6.4).
`Restrictions` adds the settings that the protocol has no place for: which tools are offered, and
what is denied in single channels.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Set

from attrs import evolve, field, frozen

from host_core.config.sections import CLASS, ServerSettings, any_glob
from host_core.values.capabilities import PATHS, PUBLISH, TOOL_CLASSES, covers, matches
from host_core.values.events import Impact
from host_core.values.servers import Manifest
from host_core.wire.errors import RpcError

FEATURE_SET_DISABLED = -32001
CAPABILITY_DENIED = -32002
UNKNOWN_FEATURE_SET = -32003
CHANNEL_NOT_PERMITTED = -32017

_DENIED_BY_DEFAULT = ("contextHooks", "inferenceRequest")


def predates_grants(manifest: Manifest) -> bool:
    """Whether a manifest is from before MCPL 0.5.

    Such a server does not wait for its grant, treats `uses` as a hint, and may give no version.
    """
    return re.match(r"0\.[0-4](\D|$)|$", manifest.version) is not None


@frozen
class Grant:
    """The capabilities that a server holds, and which of its feature sets are enabled.

    `denied` has the capabilities that it advertised and was not given. `uses` has those that each
    feature set may use.
    """

    capabilities: frozenset[str] = frozenset()
    denied: frozenset[str] = frozenset()
    enabled: Mapping[str, bool] = field(factory=dict)
    uses: Mapping[str, Collection[str]] = field(factory=dict)

    def __contains__(self, path: str) -> bool:
        return path in self.capabilities

    def __and__(self, other: "Grant") -> "Grant":
        """Returns `other`, limited to what this grant also allows."""
        enabled = {name: on and self.enabled.get(name, False) for name, on in other.enabled.items()}
        return evolve(other, capabilities=self.capabilities & other.capabilities, enabled=enabled)

    def as_policy(self) -> dict[str, list[str]]:
        """Returns the parameters of `featureSets/update`."""
        return {
            "effectiveCapabilities": sorted(self.capabilities),
            "deniedCapabilities": sorted(self.denied),
            "enabled": [name for name, enabled in self.enabled.items() if enabled],
            "disabled": [name for name, enabled in self.enabled.items() if not enabled],
        }

    def require(self, path: str) -> None:
        """Raises the protocol's error unless the server holds this capability."""
        if path not in self:
            raise RpcError(CAPABILITY_DENIED, f"Capability denied: {path}", {"capability": path})

    def require_use(self, feature_set: str, path: str) -> None:
        """Raises the protocol's error unless a feature set is enabled and uses a capability."""
        data = {"featureSet": feature_set}
        if feature_set not in self.enabled:
            raise RpcError(UNKNOWN_FEATURE_SET, f"Unknown feature set: {feature_set}", data)
        if not self.enabled[feature_set]:
            raise RpcError(FEATURE_SET_DISABLED, f"Feature set not enabled: {feature_set}", data)
        if path not in self.uses[feature_set]:
            problem = f"Feature set {feature_set} does not list {path} in `uses`"
            raise RpcError(CAPABILITY_DENIED, problem, data | {"capability": path})


def negotiate(manifest: Manifest, allow: Iterable[str], deny: Iterable[str]) -> Grant:
    """Returns the grant for a manifest, given the operator's `allow` and `deny` patterns.

    A denial covers every capability beneath it, while an allowance must match exactly. A pattern
    that is too short therefore grants less, and never more.
    """

    def permitted(path: str) -> bool:
        by_default = not any(covers(parent, path) for parent in _DENIED_BY_DEFAULT)
        allowed = by_default or any(matches(pattern, path) for pattern in allow)
        return allowed and not any(covers(pattern, path) for pattern in deny)

    offered = manifest.capabilities & PATHS
    granted = frozenset(filter(permitted, offered))
    denied, sets = offered - granted, manifest.feature_sets
    if predates_grants(manifest):
        enabled = {name: denied.isdisjoint(uses) for name, uses in sets.items()}
        return Grant(granted, denied, enabled, dict.fromkeys(sets, granted))
    enabled = {name: bool(uses) and granted.issuperset(uses) for name, uses in sets.items()}
    return Grant(granted, denied, enabled, sets)


def why_disabled(uses: Collection[str], grant: Grant, deny: Collection[str]) -> str:
    """Explains why a feature set that has these `uses` is disabled."""

    def cause(path: str) -> str:
        if path not in grant.denied:
            return "the server does not advertise"
        is_denied = any(covers(pattern, path) for pattern in deny)
        return "is in `deny`" if is_denied else "is granted only if it is in `allow`"

    missing = (f"{path}, which {cause(path)}" for path in sorted(set(uses) - grant.capabilities))
    return f"it uses {', and '.join(missing)}" if uses else "it lists no `uses`"


def impacts(before: Grant, after: Grant) -> tuple[Impact, ...]:
    """Lists how a change of manifest has changed the grant (MCPL specification, section 17.6)."""
    was_on, is_on = ({n for n, on in each.enabled.items() if on} for each in (before, after))
    found: list[tuple[Set[str], str, str]] = [
        (before.capabilities - after.capabilities, "capability-revoked", "applied"),
        (after.capabilities - before.capabilities, "capability-expansion-pending", "applied"),
        (after.denied - before.denied, "capability-expansion-pending", "decision-needed"),
        (was_on - is_on, "feature-degraded", "applied"),
        (is_on - was_on, "feature-restored", "applied"),
    ]
    return tuple((kind, name, fate) for names, kind, fate in found for name in sorted(names))


@frozen
class Restrictions:
    """What the operator's settings allow one server: which tools, and what in which channels."""

    _server_id: str
    _settings: ServerSettings
    sends: Set[str] = frozenset()
    """The names of the server's send tools."""

    declared_classes: Mapping[str, Iterable[object]] = field(factory=dict)
    """The classes that the server declares for each tool."""

    def denies(self, capability: str, channel_id: str | None) -> bool:
        """Whether the settings deny a capability in a channel, whatever the server advertises.

        A channel that is not known could be any channel, so every narrowing rule applies to it.
        """
        return self._denies_everywhere(capability) or self.narrows(capability, channel_id)

    def narrows(self, capability: str, channel_id: str | None) -> bool:
        """Whether a `[[servers.NAME.narrow]]` rule denies a capability in a channel."""
        return any(rule.denies(capability, channel_id) for rule in self._settings.narrow)

    def permits_tool(self, name: str) -> bool:
        """Whether the model may call a tool.

        A tool with no class counts as in every denied class and in no allowed one (MCPL RFC-008).
        """
        allow, deny = self._settings.allow_tools, self._settings.deny_tools
        if name in self.sends and self._denies_everywhere(PUBLISH):
            return False
        if allow is None and not deny:
            return True
        classes = {CLASS + each for each in self.classes_of(name)}
        if self.matches_tool(deny, name) or (classes or _EVERY_CLASS).intersection(deny):
            return False
        return allow is None or self.matches_tool(allow, name) or set() < classes <= set(allow)

    def classes_of(self, name: str) -> set[str]:
        """Returns a tool's classes: those in the settings, or else those the server declares."""
        given = self._settings.tool_classes.items()
        overrides = (classes for pattern, classes in given if self.matches_tool([pattern], name))
        classes = next(overrides, self.declared_classes.get(name, ()))
        return {each for each in classes if isinstance(each, str) and each in TOOL_CLASSES}

    def matches_tool(self, patterns: Iterable[str], name: str) -> bool:
        """Whether any pattern matches a tool, by the server's name for it or the model's."""
        globs = (each for each in patterns if not each.startswith(CLASS))
        prefix = f"{self._server_id}--"
        return any(any_glob((each, each.removeprefix(prefix)), name) for each in globs)

    def _denies_everywhere(self, capability: str) -> bool:
        return any(covers(pattern, capability) for pattern in self._settings.deny)


_EVERY_CLASS = {CLASS + each for each in TOOL_CLASSES}
