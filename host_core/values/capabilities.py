"""MCPL's capability paths, such as `channels.publish`, and patterns over them.

A server advertises capabilities in its manifest, and the host grants some of them (MCPL
specification, sections 5.1, 5.4 and 6.2).
"""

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
"""The classes that a server can declare for a tool (MCPL RFC-008)."""


def advertised(manifest: Mapping[str, Any]) -> frozenset[str]:
    """Returns the capability paths in a manifest.

    A value of `true` covers everything beneath it.
    """

    def offers(path: str) -> bool:
        node: Any = manifest
        for step in path.split("."):
            if not isinstance(node, Mapping):
                break
            node = node.get(step)
        return node is True or isinstance(node, Mapping)

    return frozenset(filter(offers, PATHS))


def matches(pattern: str, path: str) -> bool:
    """Whether the pattern matches exactly this path. `*` stands for one segment."""
    return pattern.count(".") == path.count(".") and covers(pattern, path)


def covers(pattern: str, path: str) -> bool:
    """Whether the pattern matches the path or one of its parents."""
    wanted, steps = pattern.split("."), path.split(".")
    return len(wanted) <= len(steps) and all(
        each in ("*", step) for each, step in zip(wanted, steps, strict=False)
    )
