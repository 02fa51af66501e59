"""Applies the operator's `[[permissions]]` to an act. Nothing here does I/O."""

from collections.abc import Collection, Sequence

from host_core.config.sections import CLASS, PermissionRule, any_glob, classes_in
from host_core.values.access import DESTRUCTIVE, Act, PermissionAction


def decide(
    rules: Sequence[PermissionRule], act: Act, groups: Collection[str]
) -> tuple[PermissionAction, int | None]:
    """Returns the action for someone in these groups, and the number of the rule that chose it."""
    for number, rule in enumerate(rules):
        is_for_them = rule.people is None or any(each in groups for each in rule.people)
        if is_for_them and rule.elsewhere in (None, act.is_elsewhere) and _covers(rule, act):
            return rule.action, number
    return "allow", None


def _covers(rule: PermissionRule, act: Act) -> bool:
    """Whether a rule's `tools` match an act. Only a rule that names its tool can stop a reply."""
    globs = tuple(each for each in rule.tools or () if each != "*" and not each.startswith(CLASS))
    if act.call and any_glob(globs, act.call.name):
        return True
    if act.is_reply and rule.action != "allow":
        return False
    return rule.tools is None or "*" in rule.tools or _covers_by_class(rule, act)


def _covers_by_class(rule: PermissionRule, act: Act) -> bool:
    """Whether the classes that a rule names match a tool.

    As MCPL RFC-008 asks, a server's tool is allowed only if the rule names all of its classes. One
    that has no class counts as in every class that is restricted.
    """
    named = set(classes_in(rule.tools or ()))
    if DESTRUCTIVE in named & act.classes:
        return True
    named, classes = named - {DESTRUCTIVE}, act.classes - {DESTRUCTIVE}
    if not (named and act.call and act.call.server_id):
        return False
    if rule.action == "allow":
        return bool(classes) and classes <= named
    return not classes or bool(classes & named)
