"""The public API of mcpl-host. A name that is not in `__all__` is private."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from host_core.config import Config
    from host_core.control.client import control_client
    from host_core.hookspecs import hookimpl
    from host_core.host import Host
    from host_core.servers.channels import ChannelRegistry
    from host_core.values.access import Act, Approval, Permission
    from host_core.values.arguments import ToolArguments
    from host_core.values.content import (
        Attachment,
        Block,
        Content,
        Image,
        Text,
        Thinking,
        ToolCall,
        ToolResult,
        body_of,
        text_of,
    )
    from host_core.values.control import Control, EventPage, EventRecord, ReloadResult
    from host_core.values.errors import (
        ConfigError,
        HostError,
        ModelError,
        NotRunning,
        ToolError,
        UnknownTarget,
    )
    from host_core.values.events import (
        AgentPaused,
        AgentResumed,
        ApprovalChanged,
        Drafted,
        Event,
        ManifestChanged,
        MessageReceived,
        ModelAnswered,
        PluginFailed,
        Posted,
        Published,
        PublishedComplete,
        Reloaded,
        SentByTool,
        ServerConnected,
        ServerLost,
        ToolCalled,
        TroubleBegan,
        TroubleEnded,
        TurnEnded,
        TurnStarted,
    )
    from host_core.values.history import (
        History,
        HistoryCount,
        HistoryEntry,
        HistoryFeed,
        HistoryPage,
        HistoryQuery,
        HistoryScope,
        HistoryTools,
        Purpose,
    )
    from host_core.values.inbound import BUNDLED, UNVERIFIED, Author, Inbound, WakeAction
    from host_core.values.memory import (
        BadRecord,
        Converter,
        Eraser,
        Erasure,
        ForgetReport,
        ImportFormat,
        PastMessage,
        Ranker,
    )
    from host_core.values.model import (
        Message,
        Model,
        ModelProvider,
        ModelReply,
        ModelRequest,
        ModelSettings,
        ToolSpec,
        Usage,
    )
    from host_core.values.places import Channel, Destination, Place, Privacy
    from host_core.values.reports import (
        ContextView,
        Explanation,
        GroupRights,
        RoomReport,
        Status,
        SummaryReport,
        Transcript,
        TranscriptMessage,
    )
    from host_core.values.servers import Family, LocalChannel, Manifest, ServerInfo
    from host_core.values.speech import (
        Carrier,
        Delivery,
        Draft,
        Hold,
        Limits,
        Pace,
        Pin,
        Private,
        PublishWith,
        Routing,
        RoutingMode,
        Say,
        Segment,
        SendOutcome,
    )
    from host_core.values.tools import PluginContext, Round, Tool
    from host_core.values.turns import NoteSource, Person, TurnInfo
else:
    # Each name is imported on first use, so that --help imports none of them and a plugin does not
    # import the kernel. These modules are searched in order, the cheapest to import first.
    # `ChannelRegistry` is found in `host`, which imports it.
    _MODULES = (
        *(f"values.{each}" for each in ("errors", "places", "content", "inbound")),
        *(f"values.{each}" for each in ("model", "servers", "speech", "turns", "access")),
        *(
            f"values.{each}"
            for each in ("events", "history", "memory", "reports", "control", "tools")
        ),
        *("hookspecs", "values.arguments", "config", "control.client", "host"),
    )

    def __getattr__(name):
        for path in _MODULES if name in __all__ else ():
            if hasattr(module := import_module(f"host_core.{path}"), name):
                return globals().setdefault(name, getattr(module, name))
        raise AttributeError(f"module 'host_core' has no attribute {name!r}")

    def __dir__():
        return __all__


__all__ = [
    "BUNDLED",
    "UNVERIFIED",
    "Act",
    "AgentPaused",
    "AgentResumed",
    "Approval",
    "ApprovalChanged",
    "Attachment",
    "Author",
    "BadRecord",
    "Block",
    "Carrier",
    "Channel",
    "ChannelRegistry",
    "Config",
    "ConfigError",
    "Content",
    "ContextView",
    "Control",
    "Converter",
    "Delivery",
    "Destination",
    "Draft",
    "Drafted",
    "Eraser",
    "Erasure",
    "Event",
    "EventPage",
    "EventRecord",
    "Explanation",
    "Family",
    "ForgetReport",
    "GroupRights",
    "History",
    "HistoryCount",
    "HistoryEntry",
    "HistoryFeed",
    "HistoryPage",
    "HistoryQuery",
    "HistoryScope",
    "HistoryTools",
    "Hold",
    "Host",
    "HostError",
    "Image",
    "ImportFormat",
    "Inbound",
    "Limits",
    "LocalChannel",
    "Manifest",
    "ManifestChanged",
    "Message",
    "MessageReceived",
    "Model",
    "ModelAnswered",
    "ModelError",
    "ModelProvider",
    "ModelReply",
    "ModelRequest",
    "ModelSettings",
    "NotRunning",
    "NoteSource",
    "Pace",
    "PastMessage",
    "Permission",
    "Person",
    "Pin",
    "Place",
    "PluginContext",
    "PluginFailed",
    "Posted",
    "Privacy",
    "Private",
    "PublishWith",
    "Published",
    "PublishedComplete",
    "Purpose",
    "Ranker",
    "ReloadResult",
    "Reloaded",
    "RoomReport",
    "Round",
    "Routing",
    "RoutingMode",
    "Say",
    "Segment",
    "SendOutcome",
    "SentByTool",
    "ServerConnected",
    "ServerInfo",
    "ServerLost",
    "Status",
    "SummaryReport",
    "Text",
    "Thinking",
    "Tool",
    "ToolArguments",
    "ToolCall",
    "ToolCalled",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "Transcript",
    "TranscriptMessage",
    "TroubleBegan",
    "TroubleEnded",
    "TurnEnded",
    "TurnInfo",
    "TurnStarted",
    "UnknownTarget",
    "Usage",
    "WakeAction",
    "body_of",
    "control_client",
    "hookimpl",
    "text_of",
]
