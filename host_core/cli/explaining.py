"""`why`."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from attrs import asdict

from host_core.cli import printing
from host_core.cli.listings import draft_as_json
from host_core.cli.printing import gist, moment
from host_core.config.reading import Source
from host_core.history import lock, schema
from host_core.history.store import Db, peek
from host_core.history.waiting import Conversation
from host_core.reports import picking, verdicts
from host_core.reports.story import Call, Segment, Story, TurnStory, story_of
from host_core.values.content import body_of
from host_core.values.errors import HostError
from host_core.values.history import message_name
from host_core.values.text import mended

_NEVER_STORED = (
    "A message is not stored if a `drop` rule matched it, if the host refused it, which the log "
    "says, or if its server never sent it"
)


def why(path: Path, name: str | None, *, as_json: bool) -> None:
    folder = Source.from_file(path).data_dir()
    story, aside = peek(folder, partial(_read, name and mended(name.strip()))) or (None, "")
    if story is None:
        if name:
            raise HostError(f"no stored message has the id or the words {name!r}. {_NEVER_STORED}")
        nothing = f"No stored message is without a reply. {_NEVER_STORED}."
        return printing.json(None) if as_json else printing.line(nothing)
    verdict = verdicts.verdict(story, is_running=lock.is_held(folder))
    if as_json:
        printing.json(_as_json(story) | {"verdict": verdict})
    else:
        printing.table(("Step", "What"), _steps(story))
        printing.line(f"\n{verdict}")
    if aside:
        printing.line(aside, aside=True)
    return None


def _read(name: str | None, db: Db) -> tuple[Story | None, str]:
    """The story, and a word on what else may have been meant."""
    schema.require_current(db)
    if name:
        found, aside = picking.meant_by(db, name), "That also matches {}."
    else:
        latest = picking.latest_unanswered(db)
        found = [each for each in (latest, latest and picking.latest_ignored(db)) if each]
        aside = "The latest that addressed the agent and got no reply is {}."
    if not found:
        return None, ""
    others = ", ".join(message_name(each.id) for each in found if each.id != found[0].id)
    return story_of(db, found[0]), others and aside.format(others)


def _steps(story: Story) -> Iterator[tuple[str, str]]:
    message, action = story.message, story.decision.action
    author = message.author and f"{message.author.name} (id {message.author.id!r})".lstrip()
    label = f", called {message.label!r}" if message.label else ""
    received = (
        f"{message_name(message.id)} at {moment(message.time)}, from {author or 'its server'}, in "
        f"{Conversation(message.server_id or '', message.place)}{label}"
    )
    yield "received", f"{received}\n{gist(body_of(message.content), 500)!r}"
    woke = "did not wake" if action == "never" else "woke"
    tags = ", ".join(message.tags) or "none"
    yield woke, f"{action!r}, by {verdicts.decider(story)}\nIts tags: {tags}"
    for turn in story.turns:
        yield from _steps_of(turn)
    yield from (_step_of(each, "later ") for each in story.resent)


def _steps_of(story: TurnStory) -> Iterator[tuple[str, str]]:
    turn = story.turn
    resumed = f"; resumptions after a stop: {turn.resumptions}" if turn.resumptions else ""
    began = f"began at {moment(turn.started)}, for {turn.place or 'no channel'}{resumed}"
    yield f"turn {turn.id}", began
    for played in story.rounds:
        yield from map(_call_step, played.calls)
        yield from map(_step_of, played.segments)
    if turn.ended:
        early = f", early: {turn.error}" if turn.error else ""
        yield f"turn {turn.id}", f"ended at {moment(turn.ended)}{early}"


def _call_step(made: Call) -> tuple[str, str]:
    failure = (
        f"\nIt failed: {gist(made.result.text)}" if made.result and made.result.is_error else ""
    )
    return "called", gist(body_of([made.call]).replace("[tool_use: ", "[", 1)) + failure


def _step_of(segment: Segment, when: str = "") -> tuple[str, str]:
    post = segment.post
    rest = "the rest: " if post.continues else ""
    return when + verdicts.FATES[post.state], f"{rest}{gist(post.text)!r}\n{verdicts.fate(segment)}"


def _as_json(story: Story) -> dict[str, object]:
    message = story.message
    return {
        "id": message_name(message.id),
        "message_id": message.message_id,
        "received": message.time,
        "server_id": message.server_id,
        "place": printing.flat(message.place),
        "author": message.author and asdict(message.author),
        "tags": message.tags,
        "text": body_of(message.content),
        "wake": {"action": story.decision.action, "decided_by": story.decision.decided_by},
        "waiting": story.due is not None,
        "turns": list(map(_turn_as_json, story.turns)),
        "segments": list(map(_segment_as_json, story.segments)),
        "answered": story.was_answered,
    }


def _turn_as_json(story: TurnStory) -> object:
    keys = "id", "started", "ended", "error", "resumptions"
    calls = [
        {
            "round": played.number,
            "name": made.call.name,
            "arguments": made.call.arguments,
            "failed": made.result and made.result.is_error,
        }
        for played in story.rounds
        for made in played.calls
    ]
    about = {key: getattr(story.turn, key) for key in keys}
    return about | {"place": printing.flat(story.turn.place), "calls": calls}


def _segment_as_json(segment: Segment) -> object:
    keys = "turn_id", "round", "kind", "text", "state", "decided_by", "reason", "message_id"
    return {key: getattr(segment.post, key) for key in keys} | {
        "server_id": segment.post.server_id,
        "place": printing.flat(segment.post.where),
        "draft": segment.draft and draft_as_json(segment.draft),
    }
