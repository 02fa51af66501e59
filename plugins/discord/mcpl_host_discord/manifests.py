"""What the server really offers, and what its messaging really needs."""

from attrs import evolve

from host_core import Manifest, ServerInfo
from mcpl_host_discord import quirks

_MESSAGING = "discord.messaging"
_LEFT_OUT_WITH_VOICE = frozenset(
    ("channels.incoming", "channels.lifecycle", "channels.typing", "channels.acknowledge")
)
_OPTIONAL = ("channels.streaming", "channels.typing", "channels.acknowledge")


def read(server: ServerInfo, manifest: Manifest) -> Manifest:
    if quirks.VOICE_MANIFEST in server.quirks and "channels.streaming" in manifest.capabilities:
        manifest = evolve(manifest, capabilities=manifest.capabilities | _LEFT_OUT_WITH_VOICE)
    if quirks.OPTIONAL_CAPABILITIES in server.quirks and _MESSAGING in manifest.feature_sets:
        # They stay on offer, so the operator's policy still grants or denies each.
        needed = tuple(path for path in manifest.feature_sets[_MESSAGING] if path not in _OPTIONAL)
        manifest = evolve(manifest, feature_sets={**manifest.feature_sets, _MESSAGING: needed})
    return manifest
