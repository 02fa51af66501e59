"""Builds the parts of a running host, and joins them."""

from collections.abc import Awaitable, Callable
from functools import partial

from attrs import frozen

from host_core.config import Config
from host_core.history import posts
from host_core.history import servers as stored
from host_core.history.reader import Reader
from host_core.history.store import Store
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.plugins.renderer import Renderer
from host_core.recall.archive import LiveArchive
from host_core.recall.indexer import Indexer
from host_core.recall.transcriber import Transcriber
from host_core.servers.channels import ChannelRegistry
from host_core.servers.connecting import configured, in_process
from host_core.servers.inference import Inference
from host_core.servers.intake import Intake
from host_core.servers.memory import ChannelMemory
from host_core.servers.methods import Methods
from host_core.servers.opening import Opening
from host_core.servers.registration import Registration
from host_core.servers.registry import Registry
from host_core.servers.roster import Roster
from host_core.speech import journal
from host_core.speech.courier import Courier
from host_core.speech.drafts import DraftBox
from host_core.speech.escort import Escort
from host_core.speech.outbox import Outbox
from host_core.speech.poster import Poster
from host_core.speech.prose import Speech
from host_core.speech.sender import Sender
from host_core.speech.sends import Sends
from host_core.speech.stream import Stream
from host_core.tasks import EventBus
from host_core.tools.dispatcher import Dispatcher
from host_core.turns.asking import Asker
from host_core.turns.inbox import Inbox
from host_core.turns.loops import Loops
from host_core.turns.meter import Meter
from host_core.turns.presence import Presence
from host_core.turns.rounds import RoundPlayer
from host_core.turns.scheduler import Scheduler
from host_core.turns.turn import TurnParts
from host_core.values.inbound import Author
from host_core.values.model import Model
from host_core.window.budget import Budget
from host_core.window.prompts import summary_prompt, system_prompt
from host_core.window.summariser import Summariser
from host_core.window.window import Window

Work = Callable[[], Awaitable[None]]


@frozen
class Parts:
    """`beneath` starts before the plugins' services and stops after them; `above`, the reverse."""

    channels: ChannelRegistry
    speech: Speech
    scheduler: Scheduler
    summariser: Summariser
    outbox: Outbox
    beneath: tuple[Work, ...]
    above: tuple[Work, ...]


async def wire(
    config: Config, catalog: Catalog, events: EventBus, store: Store, model: Model
) -> Parts:
    agent, mode, hooks = config.agent, catalog.modes[config.speech.routing], Hooks(catalog)

    await (meter := Meter(store, agent.max_tokens_per_day)).recall()
    report = partial(
        catalog.manager.report, catalog.models[config.model.provider][0], "mcpl_models"
    )
    asker = Asker(model, config.model.timeout_seconds, report, meter)

    servers, memory = configured(config) | in_process(catalog), ChannelMemory(store)
    await memory.recall(servers)
    registry = Registry(servers, memory)
    loops = Loops(agent.max_bot_turns, agent.max_own_turns)
    inbox = Inbox(config.wake, hooks, loops, store, events, lambda: scheduler.wake())
    registration = Registration(registry, hooks)
    intake = Intake(registration, hooks, inbox)
    methods = Methods(registration, intake, Inference(asker.ask_once, config.model))
    roster = Roster(registry, methods, catalog, hooks, store, events)
    roster.recall(await store.run(stored.known))
    opening = Opening(registry, intake, store, await store.run(stored.choices))
    channels = ChannelRegistry(registry, opening, agent.name)

    record, courier = journal.Journal(store, events), Courier(registry, opening, hooks, agent.name)
    sender, queued = Sender(record, courier, events), await store.run(posts.queued)
    outbox = Outbox(queued, config.speech.outbox_seconds, sender, courier, record, registry)
    escort = Escort(sender, outbox, registry)
    poster = Poster(record, courier, outbox, escort, events)
    speech = Speech(mode, poster, record, DraftBox(store), registry, hooks, store)
    sends = Sends(record, registry, opening, outbox, hooks)
    dispatcher = Dispatcher(catalog, speech, sends, channels, events)

    budget, prompt = Budget(config.model), system_prompt(config, mode)
    summariser = Summariser(store, asker.ask_once, budget, summary_prompt(agent))
    turn_parts = TurnParts(
        agent=agent,
        loops=loops,
        meter=meter,
        window=Window(store, asker.ask, asker.ask_once, budget, prompt, summariser),
        dispatcher=dispatcher,
        player=RoundPlayer(dispatcher, store, narrates=config.speech.narration == "all"),
        speech=speech,
        presence=Presence(registry, agent.name),
        new_stream=partial(Stream, channels, registry, hooks, events),
        store=store,
        events=events,
    )
    scheduler: Scheduler = Scheduler(turn_parts, registry)

    transcriber = Transcriber(Renderer(catalog), catalog, Author(agent.name, agent.name))
    catalog.history = LiveArchive(Reader(config.data_dir), registry.all, transcriber)
    indexer = Indexer(store, transcriber, catalog.rows_changed)
    store.before_each_commit(indexer.index_changes)

    beneath = indexer.run, memory.run, roster.run, opening.restore, outbox.run, escort.run
    above = summariser.run, scheduler.run
    return Parts(channels, speech, scheduler, summariser, outbox, beneath, above)
