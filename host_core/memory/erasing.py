"""Erases messages from the store, with all that was made from them. Each function is a transaction.

1. A forgotten message loses its content, and leaves the context and the indexes. So do its edits,
   and the reactions to it.
2. A turn that it woke keeps only the words that it posted. Its reasoning, other calls, results and
   drafts go. A turn in a forgotten channel goes whole.
3. A tool's result that gives the id of a forgotten message goes, since it quotes that message.
4. Word-for-word copies are removed from all else that the agent wrote, and from quotations.
5. Each summary that covered any of this loses its text, until it is written again.

Step 4 reads much of the store, so it is left out for deletions on a platform and for old age.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice

from attrs import define, evolve, field, frozen

from host_core.memory import quotations
from host_core.memory.copies import MARK, Copies, cited_in
from host_core.search import queries
from host_core.search.history import message_named
from host_core.speech.rules import Change, PostEvent, advance
from host_core.store import approvals, erasures, labels, messages, posts, summaries, waiting
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db
from host_core.store.erasures import Cause, Cleanup
from host_core.store.messages import StoredMessage
from host_core.values.content import Block, Text, Thinking, ToolCall, ToolResult, body_of, calls_in
from host_core.values.errors import ToolError
from host_core.values.inbound import Inbound
from host_core.values.memory import ForgetReport, digest_of
from host_core.values.places import Destination, Place
from host_core.values.posts import Post
from host_core.values.text import shorten
from host_core.values.turns import Person

EXAMPLES = 5
OLD_AT_ONCE = 5000


@frozen(kw_only=True)
class Selection:
    """What to forget: some messages, whole turns, and posts. `person` and `channel` were named."""

    message_ids: Collection[int] = ()
    turn_ids: Collection[int] = ()
    post_ids: Collection[int] = ()
    person: Person | None = None
    channel: Destination | None = None


def select(
    db: Db,
    server_id: str | None,
    author_id: str | None,
    channel_id: str | None,
    names: Sequence[str],
) -> Selection:
    """Returns what the arguments of `Control.forget` name. Raises `ToolError` for a wrong id."""
    if names:
        named = [_named(db, server_id, each) for each in names]
        return Selection(
            message_ids={each.id for each in named if not each.turn_id},
            turn_ids={each.turn_id for each in named if each.turn_id},
        )
    assert server_id
    channel = Destination(server_id, channel_id) if channel_id else None
    channel_ids = erasures.with_threads(db, channel) if channel else None
    if author_id:
        person = Person(server_id, author_id)
        return Selection(
            message_ids=erasures.by_person(db, person, channel_ids), person=person, channel=channel
        )
    assert channel_ids
    heard, turn_ids = erasures.in_channels(db, server_id, channel_ids)
    posted = erasures.posts_for(db, server_id, channel_ids)
    return Selection(message_ids=heard, turn_ids=turn_ids, post_ids=posted, channel=channel)


def _named(db: Db, server_id: str | None, name: str) -> StoredMessage:
    """Returns the one message with this id in history or, given a server, on that server."""
    if server_id is None:
        try:
            message = message_named(db, name)
        except ToolError:
            pass
        else:
            if message.kind == "summary":
                raise ToolError(f"{name} is a summary. Forget the messages that it covers")
            return message
    found = [each for each in messages.heard(db, name) if server_id in (None, each.server_id)]
    if len({(each.server_id, each.place and each.place.channel_id) for each in found}) > 1:
        ids = ", ".join(f"m{each.id}" for each in found[:10])
        raise ToolError(f"several channels have a message {name!r}. Give its id in history: {ids}")
    if not found:
        raise ToolError(f"there is no message {name!r}. `mcpl-host history search` shows their ids")
    return found[-1]


def describe(db: Db, selection: Selection) -> ForgetReport:
    """Counts and shows what a selection covers, without changing anything."""
    of_turns = erasures.of_turns(db, selection.turn_ids)
    newest = *sorted(selection.message_ids, reverse=True), *sorted(of_turns, reverse=True)
    entries = (e for each in newest for e in queries.of_message(db, queries.EVERYTHING, each))
    examples = tuple(evolve(e, text=shorten(e.text)) for e in islice(entries, EXAMPLES))
    return evolve(_count(db, selection), examples=examples)


def _count(db: Db, selection: Selection) -> ForgetReport:
    places, times = dict[Place, None](), list[str]()
    for message in (messages.get(db, each) for each in sorted(selection.message_ids)):
        times.append(message.time)
        if message.place:
            places[Place(message.place.destination)] = None
    return ForgetReport(
        messages=len(times),
        turns=len(selection.turn_ids),
        since=min(times, default=None),
        until=max(times, default=None),
        places=tuple(places),
    )


@define
class Erasing:
    """One erasure. It remembers what it has erased, so that it can look for copies again later."""

    _cause: Cause
    _erased: set[int] = field(factory=set, init=False)
    _changed: set[int] = field(factory=set, init=False)
    _stale: set[int] = field(factory=set, init=False)
    _woken: set[int] = field(factory=set, init=False)
    """The turns that forgotten messages woke, and those that are erased whole."""

    _copied: set[str] = field(factory=set, init=False)
    """The digests of the arguments, in calls of plugins' tools, that had forgotten words."""

    _any_copy: Copies = field(factory=lambda: Copies(run=5, shortest=12), init=False)
    _sure_copy: Copies = field(factory=lambda: Copies(run=8, shortest=30), init=False)
    """Matches only what is too long to be chance. It is for the agent's replies to other people."""

    def erase(self, db: Db, selection: Selection) -> ForgetReport:
        """Erases a selection, and returns how much that was."""
        report = _count(db, selection)
        heard = {*selection.message_ids, *erasures.amendments_of(db, selection.message_ids)}
        whole = {*selection.turn_ids, *erasures.turns_of_approved_calls(db, selection.turn_ids)}
        if self._cause != "age":
            self._woken = whole | erasures.turns_woken_by(db, heard)
            self._woken |= erasures.turns_of_approved_calls(db, self._woken)
        if self._cause == "operator" and self._woken:
            heard |= (wakes := erasures.wakes_asked_in(db, self._woken))
            self._woken |= erasures.turns_woken_by(db, wakes)
        post_ids = {*selection.post_ids, *erasures.posts_of_turns(db, whole)}
        quoted = self._learn(db, heard, post_ids)
        self._erased = heard | erasures.of_turns(db, whole)
        self._stale = erasures.summaries_covering(db, self._erased)
        erasures.take_out_of_the_context(db, self._erased)
        if self._cause != "age":
            erasures.add_receipts_by_time(db, self._erased)
        # Whoever deletes a message must not be able to stop what the agent is doing about it.
        if self._cause != "deletion":
            erasures.leave_unanswered(db, self._erased)
        erasures.erase(db, self._erased)
        waiting.remove_timers_of(db, whole)
        for post_id in post_ids:
            self._erase_post(db, posts.get(db, post_id))
        for turn_id in whole:
            _erase_approvals(db, turn_id)
        if self._cause == "operator":
            for each in quotations.remove_from_metadata(db, quoted, self._any_copy):
                quoting = messages.get(db, each)
                self._change(db, quoting, self._any_copy.removed_from_blocks(quoting.content))
        if selection.person and not selection.channel:
            erasures.forget_name(db, selection.person)
        self._remove_what_followed(db, self._woken - whole)
        copies, stale = self._record(db, selection, self._erased, self._turns_for_plugins(db))
        return evolve(report, copies=copies, summaries=stale)

    def hide(self, db: Db, message_ids: set[int]) -> None:
        """Hides deleted messages from the agent, and keeps them for the operator."""
        self._erased = message_ids | erasures.amendments_of(db, message_ids)
        self._stale = erasures.summaries_covering(db, self._erased)
        erasures.take_out_of_the_context(db, self._erased)
        for each in self._erased:
            erasures.change_details(db, each, is_deleted=True)
        self._remove_what_followed(db, ())
        self._record(db, Selection(), (), (), Cleanup.NOTHING)

    def look_again(self, db: Db) -> None:
        """Removes what the turns that ran during the erasure have written since."""
        self._remove_what_followed(db, self._woken)
        self._record(db, Selection(), (), self._turns_for_plugins(db))

    def erase_texts(self, db: Db, texts: Iterable[str]) -> None:
        """Removes the copies of texts that a plugin has forgotten, and every context note.

        Each plugin writes its context note again for the next request.
        """
        self._look_for(texts)
        notes = erasures.notes(db)
        erasures.take_out_of_the_context(db, notes)
        erasures.erase(db, notes)
        if self._any_copy:
            self._remove_copies(db)
        self._record(db, Selection(), notes, ())

    def _turns_for_plugins(self, db: Db) -> set[int]:
        """Returns the turns whose notes, reminders and other data the plugins are to remove."""
        if self._cause == "deletion":
            # Anyone can delete a message, and that must not undo what another person asked for.
            return {each for each in self._woken if not _other_wakers(db, each)}
        return self._woken

    def _look_for(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._any_copy.add(text)
            self._sure_copy.add(text)

    def _learn(
        self, db: Db, heard: Iterable[int], post_ids: Iterable[int]
    ) -> dict[Destination, set[str]]:
        """Learns the words to look for. Returns the messages' platform ids, by channel."""
        quoted: dict[Destination, set[str]] = {}
        texts = [posts.get(db, each).text for each in post_ids]
        for message in (messages.get(db, each) for each in heard if self._cause != "age"):
            if not quotations.has_own_words(message):
                continue
            texts += (body_of([block]) for block in message.content)
            if message.place:
                quoted.setdefault(message.place.destination, set()).add(message.message_id or "")
        self._look_for(texts)
        return quoted

    def _remove_what_followed(self, db: Db, turn_ids: Collection[int]) -> None:
        for turn_id in turn_ids:
            self._keep_only_what_was_posted(db, turn_id)
        self._remove_citations(db)
        if self._cause == "operator" and self._any_copy:
            self._remove_copies(db)

    def _keep_only_what_was_posted(self, db: Db, turn_id: int) -> None:
        made = posts.of_turn(db, turn_id)
        unposted = [each for each in made if not _has_left(each)]
        sends = {(each.round, each.call) for each in made if _has_left(each) and each.call}
        for message in (messages.get(db, each) for each in erasures.of_turns(db, [turn_id])):
            blocks = _posted_part(message, [each.text for each in unposted if each.text], sends)
            self._change(db, message, self._any_copy.removed_from_blocks(blocks))
        for post in made:
            if post in unposted:
                self._erase_post(db, post)
            else:
                self._change_post(db, post, self._any_copy)
        _erase_approvals(db, turn_id)

    def _remove_citations(self, db: Db) -> None:
        """Erases each result that gives a forgotten message's id, or that of such a result.

        If a script had such a result, it may have printed anything from it.
        """
        cited, scripts = self._erased | self._stale, set[int]()
        for row in erasures.own_messages(db, min(cited, default=1 << 62), results_only=True):
            if row["turn_id"] in scripts or not cited.isdisjoint(cited_in(row["content"])):
                message = messages.get(db, row["id"])
                self._change(db, message, tuple(map(_without_its_result, message.content)))
                cited.add(message.id)
                scripts |= (
                    {message.turn_id} if message.kind == "inner" and message.turn_id else set()
                )

    def _remove_copies(self, db: Db) -> None:
        with_drafts = set(self._woken)
        for row in [r for r in erasures.texts_of(db, "drafts") if self._any_copy.are_in(r["text"])]:
            erasures.set_draft_text(db, row["id"], self._any_copy.removed_from(row["text"]))
            with_drafts.add(row["turn_id"])

        def for_words_of(turn_id: int | None) -> Copies:
            return self._any_copy if turn_id in with_drafts else self._sure_copy

        for row in [
            r
            for r in erasures.texts_of(db, "posts")
            if for_words_of(r["turn_id"]).are_in(r["text"])
        ]:
            self._change_post(db, posts.get(db, row["id"]), for_words_of(row["turn_id"]))
        for row in erasures.own_messages(db, 0, results_only=False):
            is_own_words = row["kind"] in ("said", "summary", "notice")
            copies = for_words_of(row["turn_id"]) if is_own_words else self._any_copy
            if not self._any_copy.are_in(row["content"]):
                continue
            message = messages.get(db, row["id"])
            if message.kind != "summary":
                content = self._without_copies_in_calls(db, message)
                self._change(db, message, copies.removed_from_blocks(content))
            elif copies.are_in(row["content"]):
                self._stale.add(message.id)
        for each in approvals.every_one(db):
            if self._any_copy.are_in(f"{each.call and body_of([each.call])} {each.text}"):
                approvals.save(db, _without_its_words(each))

    def _without_copies_in_calls(self, db: Db, message: StoredMessage) -> Sequence[Block]:
        """Removes the copies from a reply's calls of plugins' tools, and keeps their digests.

        If someone else who woke the turn wrote the same words, the calls are left as they are.
        """
        copies, turn_id = self._any_copy, message.turn_id
        calls = [each for each in calls_in(message.content) if each.server_id is None]
        texts = (v for each in calls for v in each.arguments.values() if isinstance(v, str))
        if not (turn_id and (copied := list(filter(copies.are_in, texts)))):
            return message.content
        if any(copies.are_in(body_of(each.content)) for each in _other_wakers(db, turn_id)):
            return message.content
        self._copied.update(map(digest_of, copied))
        return [copies.removed_from_blocks([b])[0] if b in calls else b for b in message.content]

    def _change(self, db: Db, message: StoredMessage, content: tuple[Block, ...]) -> None:
        if content != message.content:
            messages.set_content(db, message.id, content)
            erasures.drop_original(db, message.id)
            self._changed.add(message.id)

    def _change_post(self, db: Db, post: Post, copies: Copies) -> None:
        if (text := copies.removed_from(post.text)) != post.text:
            posts.save(
                db,
                _unqueued(
                    evolve(post, text=text, sent=post.sent and copies.removed_from(post.sent))
                ),
            )
            if post.draft_id and (draft := posts.get_draft(db, post.draft_id)):
                erasures.set_draft_text(db, draft.id, copies.removed_from(draft.text))

    def _erase_post(self, db: Db, post: Post) -> None:
        posts.save(db, _unqueued(evolve(post, text="", sent=None)))
        if post.draft_id and (draft := posts.get_draft(db, post.draft_id)):
            erasures.set_draft_text(db, draft.id, MARK)
            posts.update_draft(
                db, draft.id, "delivered" if draft.state == "delivered" else "dismissed"
            )

    def _record(
        self,
        db: Db,
        selection: Selection,
        erased: Collection[int],
        turn_ids: Collection[int],
        cleanup: Cleanup | None = None,
    ) -> tuple[int, int]:
        """Blanks summaries and records the erasure. Returns the counts of copies and summaries."""
        changed, stale = self._changed, self._stale | erasures.summaries_covering(db, self._changed)
        self._changed, self._stale = set(), set()
        summaries.make_stale(db, stale)
        if erased or changed or stale or selection.person or selection.channel:
            if cleanup is None:  # Anyone can delete a message, and a rewrite holds up the store.
                cleanup = Cleanup.EMPTY_THE_WAL if self._cause == "deletion" else Cleanup.REWRITE
            ids = erased, changed | stale, turn_ids, self._copied
            erasures.add(db, self._cause, selection.person, selection.channel, ids, cleanup)
        labels.next_generation(db)
        return len(changed), len(stale)


def on_deletion(db: Db, deletion: Inbound, channel_id: str | None, erases: bool) -> bool:
    """Deals with a message's deletion on its platform. Returns whether that message was stored."""
    server_id, platform_id = deletion.server_id, deletion.message_id
    found = messages.with_platform_id(db, server_id, channel_id, platform_id)
    if found is None and channel_id and platform_id:
        messages.add_receipt_in_advance(db, server_id, channel_id, platform_id)
    if not found or (message := messages.get(db, found)).kind != "heard":
        return False
    if notice_id := messages.find_duplicate(db, deletion, channel_id):
        quotations.remove_from_notice(db, notice_id, found)
    if erases:
        Erasing("deletion").erase(db, Selection(message_ids={found}))
    elif not message.is_deleted:
        Erasing("deletion").hide(db, {found})
    return True


def erase_some_older_than(db: Db, time: str) -> bool:
    """Erases a batch of what is older than a time. Returns whether there was any."""
    heard, turn_ids, post_ids = erasures.older_than(db, time, OLD_AT_ONCE)
    if heard or turn_ids or post_ids:
        Erasing("age").erase(db, Selection(message_ids=heard, turn_ids=turn_ids, post_ids=post_ids))
    return bool(heard or turn_ids or post_ids)


def _other_wakers(db: Db, turn_id: int) -> list[StoredMessage]:
    """Returns the messages that woke a turn and have not been forgotten."""
    wakers = (messages.get(db, each) for each in waiting.wakers(db, turn_id))
    return [each for each in wakers if each.kind == "heard"]


def _has_left(post: Post) -> bool:
    return post.state in ("sending", "delivered", "unconfirmed")


def _unqueued(post: Post) -> Post:
    """Holds a post that waits in the outbox, which still has its old words in memory."""
    return (
        advance(post, Change(PostEvent.HOLD, "they were forgotten"))
        if post.state == "queued"
        else post
    )


def _posted_part(
    message: StoredMessage, unposted: Sequence[str], sends: Collection[tuple[int, int]]
) -> Iterator[Block]:
    """Yields what is kept of a message. A call and its result stay a pair, as models require."""
    number = (message.call or 1) - 1
    for block in message.content:
        if isinstance(block, ToolCall):
            number += 1
            is_send = (message.round, number) in sends
            yield block if is_send else evolve(block, arguments={}, unparsed=None)
        elif isinstance(block, Text):
            text = block.text
            for words in unposted:
                text = text.replace(words, MARK)
            yield Text(text)
        elif not isinstance(block, Thinking):
            yield _without_its_result(block)


def _without_its_result(block: Block) -> Block:
    return evolve(block, content=(Text(MARK),)) if isinstance(block, ToolResult) else block


def _erase_approvals(db: Db, turn_id: int) -> None:
    for each in approvals.of_turn(db, turn_id):
        approvals.save(db, _without_its_words(each))


def _without_its_words(approval: StoredApproval) -> StoredApproval:
    """Returns a request without its arguments. If it has not been carried out, it never is."""
    is_open = approval.state in ("pending", "approved")
    return evolve(
        approval,
        state="withdrawn" if is_open else approval.state,
        call=approval.call and evolve(approval.call, arguments={}),
        text=approval.text and MARK,
    )
