"""MCPL's capability paths (SPEC 5.1, 5.4 and 6.2)."""

from collections.abc import Mapping
from typing import Any

INCOMING = "channels.incoming"
PUBLISH = "channels.publish"
PUSH = "pushEvents"
REGISTER = "channels.register"

PATHS = frozenset(
    {
        "tools",
        "pushEvents",
        "modelInfo",
        "inferenceLifecycle",
        "inferenceRequest",
        "inferenceRequest.streaming",
        "contextHooks.beforeInference.observe",
        "contextHooks.beforeInference.inject.system",
        "contextHooks.beforeInference.inject.beforeUser",
        "contextHooks.beforeInference.inject.afterUser",
        "channels.register",
        "channels.lifecycle",
        "channels.publish",
        "channels.incoming",
        "channels.streaming",
        "channels.acknowledge",
        "channels.typing",
    }
)


TOOL_CLASSES = frozenset(
    {"comms", "memory", "notes", "files", "shell", "web", "computer", "media", "body", "control"}
)
"""RFC-008's."""


def advertised(manifest: Mapping[str, Any]) -> frozenset[str]:
    """The paths in a manifest, where `true` stands for everything beneath it."""

    def offers(path: str) -> bool:
        node: Any = manifest
        for step in path.split("."):
            if not isinstance(node, Mapping):
                break
            node = node.get(step)
        return node is True or isinstance(node, Mapping)

    return frozenset(filter(offers, PATHS))


def matches(pattern: str, path: str) -> bool:
    """`*` is exactly one segment, and the lengths must agree."""
    return pattern.count(".") == path.count(".") and covers(pattern, path)


def covers(pattern: str, path: str) -> bool:
    """Whether the pattern matches the path or one of its parents."""
    wanted, steps = pattern.split("."), path.split(".")
    return len(wanted) <= len(steps) and all(
        each in ("*", step) for each, step in zip(wanted, steps, strict=False)
    )
