"""What the operator's settings allow one server: which tools, and what in which channels."""

from collections.abc import Iterable, Mapping, Set

from attrs import define, field

from host_core.config.sections import CLASS, ServerSettings, any_glob
from host_core.values.capabilities import PUBLISH, TOOL_CLASSES, covers


@define
class Permissions:
    _server_id: str
    _settings: ServerSettings
    sends: Set[str] = frozenset()
    """Its tools that have a row in the send-tool table."""
    declared_classes: Mapping[str, Iterable[object]] = field(factory=dict)

    def denies(self, capability: str, channel_id: str | None) -> bool:
        """Whatever the server advertises. A channel that is not known may be any."""
        return self._denies_everywhere(capability) or self.narrows(capability, channel_id)

    def narrows(self, capability: str, channel_id: str | None) -> bool:
        return any(rule.denies(capability, channel_id) for rule in self._settings.narrow)

    def permits_tool(self, name: str) -> bool:
        """A tool with no class is in every denied class, and in no allowed one (RFC-008)."""
        allow, deny = self._settings.allow_tools, self._settings.deny_tools
        if name in self.sends and self._denies_everywhere(PUBLISH):
            return False
        if allow is None and not deny:
            return True
        classes = {CLASS + each for each in self.classes_of(name)}
        if self.any_names(deny, name) or (classes or _EVERY_CLASS).intersection(deny):
            return False
        return allow is None or self.any_names(allow, name) or set() < classes <= set(allow)

    def classes_of(self, name: str) -> set[str]:
        given = self._settings.tool_classes.items()
        overrides = (classes for pattern, classes in given if self.any_names([pattern], name))
        classes = next(overrides, self.declared_classes.get(name, ()))
        return {each for each in classes if isinstance(each, str) and each in TOOL_CLASSES}

    def any_names(self, patterns: Iterable[str], name: str) -> bool:
        """The operator may write a tool as its server names it, or as the model sees it."""
        globs = (each for each in patterns if not each.startswith(CLASS))
        prefix = f"{self._server_id}--"
        return any(any_glob((each, each.removeprefix(prefix)), name) for each in globs)

    def _denies_everywhere(self, capability: str) -> bool:
        return any(covers(pattern, capability) for pattern in self._settings.deny)


_EVERY_CLASS = {CLASS + each for each in TOOL_CLASSES}
