"""Where the server is read more loosely than the specification allows."""

VOICE_MANIFEST = "voice_manifest"
OPTIONAL_CAPABILITIES = "optional_capabilities"
UNREGISTERED_CHANNELS = "unregistered_channels"
RAW_CHANNEL_IDS = "raw_channel_ids"
MISSING_TAGS = "missing_tags"

ALL = (VOICE_MANIFEST, OPTIONAL_CAPABILITIES, UNREGISTERED_CHANNELS, RAW_CHANNEL_IDS, MISSING_TAGS)
