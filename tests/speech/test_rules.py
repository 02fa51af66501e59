"""The table of a post's states, and the rules that keep words from being posted twice."""

from contextlib import suppress
from typing import get_args

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule

from host_core.speech import rules
from host_core.speech.rules import TRANSITIONS, Change, InvalidTransition, PostEvent
from host_core.store.codec import dump_reason, load_reason
from host_core.values.posts import Post, PostState
from host_core.values.speech import Reason
from support import QUICK, place

EXPECTED = """
            SEND    QUEUE  CONFIRM   LOSE_TRACK  FAIL   BOUNCE  HOLD SKIP_REPEAT KEEP_PRIVATE
new         sending queued -         unconfirmed -      bounced held repeated    private
queued      sending -      -         -           -      -       held -           -
sending     -       queued delivered unconfirmed failed bounced held -           -
unconfirmed -       -      delivered unconfirmed failed bounced held -           -
delivered   -       -      delivered unconfirmed failed bounced held -           -
failed      -       -      delivered unconfirmed failed bounced held -           -
bounced     -       -      -         unconfirmed -      -       -    -           -
held        -       -      -         unconfirmed -      -       -    -           -
repeated    -       -      -         -           -      -       -    -           -
private     -       -      -         -           -      -       -    -           -
"""
EVENTS, *ROWS = (line.split() for line in EXPECTED.strip().splitlines())


def post(state="new", text="hi", to="a", **more):
    facts = {"kind": "prose", "turn_id": 1, "answering": 1, "server_id": "chat"} | more
    return Post(text=text, aim=place(to), landed=place(to), state=state, **facts)


def after(state, event):
    try:
        return rules.advance(post(state), Change(event)).state
    except InvalidTransition:
        return "-"


def reachable_from(state):
    found = {*TRANSITIONS[state].values()}
    while more := {to for each in found for to in TRANSITIONS[each].values()} - found:
        found |= more
    return found


def test_the_expected_table_has_every_state_and_event():
    assert sorted(row[0] for row in ROWS) == sorted(get_args(PostState))
    assert sorted(EVENTS) == sorted(PostEvent.__members__)


@pytest.mark.parametrize("row", ROWS, ids=lambda row: row[0])
def test_each_transition(row):
    state, *expected = row
    assert [after(state, PostEvent[name]) for name in EVENTS] == expected


def test_a_post_with_an_outcome_can_never_be_sent_again():
    can_be_sent = {state for state in TRANSITIONS if "sending" in reachable_from(state)}
    assert can_be_sent == {"new", "queued", "sending"}


@pytest.mark.parametrize(
    ("earlier", "risk_repeat", "event", "reason"),
    [
        (post("delivered"), False, PostEvent.SKIP_REPEAT, Reason.ALREADY_POSTED),
        (post("delivered"), True, PostEvent.SKIP_REPEAT, Reason.ALREADY_POSTED),
        (post("delivered", text=" hi\n"), False, PostEvent.SKIP_REPEAT, Reason.ALREADY_POSTED),
        (post("queued"), True, PostEvent.SKIP_REPEAT, Reason.ALREADY_QUEUED),
        (post("sending"), False, PostEvent.HOLD, Reason.MAY_BE_A_REPEAT),
        (post("unconfirmed", draft_id="d"), False, PostEvent.SKIP_REPEAT, Reason.MAY_BE_A_REPEAT),
        (post("unconfirmed", draft_id="d"), True, None, None),
        (post("failed"), False, None, None),
        (post("held"), False, None, None),
        (post("delivered", to="b"), False, None, None),
        (post("delivered", text="other"), False, None, None),
        (post("delivered", answering=2), False, None, None),
    ],
)
def test_screening_for_repeats(earlier, risk_repeat, event, reason):
    change = rules.screen(post(), [earlier], risk_repeat=risk_repeat)
    assert change == (event and Change(event, reason))


@pytest.mark.parametrize(
    ("state", "reason"),
    [
        ("delivered", Reason.SEND_TOOL_SPOKE),
        ("unconfirmed", Reason.SEND_TOOL_MAY_HAVE_SPOKEN),
        ("failed", None),
    ],
)
def test_screening_for_silence(state, reason):
    send = post(state, text="other", kind="send", silences=True)
    change = rules.screen(post(), [send], can_be_silenced=True)
    assert change == (reason and Change(PostEvent.HOLD, reason))


def test_the_rest_of_long_words_is_a_new_post_that_continues_the_first():
    rest = rules.next_part(post("sending", id=7, draft_id="d"), "rest", rules.SEND)
    assert (rest.state, rest.text, rest.continues) == ("sending", "rest", 7)
    assert (rest.id, rest.draft_id) == (None, None)


def test_the_reasons_that_decide_a_reminder_keep_their_stored_form():
    stored = {
        "a send tool already spoke there in this turn": Reason.SEND_TOOL_SPOKE,
        "a send tool may have spoken there in this turn": Reason.SEND_TOOL_MAY_HAVE_SPOKEN,
        "written beside a tool call": Reason.NARRATION,
    }
    assert [text for text, reason in stored.items() if load_reason(text) is not reason] == []
    assert [dump_reason(reason) for reason in stored.values()] == list(stored)


class Posting(RuleBasedStateMachine):
    """An agent that repeats itself, and a server that may answer late or never.

    The host here is careless: it tries to send or queue any post at any time, so only the table
    and the screening keep the platform from showing the same words twice.
    """

    def __init__(self):
        super().__init__()
        self.posts = []
        self.shown = []
        self.owed_answers = {}

    def attempt(self, number, event):
        with suppress(InvalidTransition):
            self.posts[number] = rules.advance(self.posts[number], Change(event))

    def send(self, number, is_shown, is_answered):
        self.owed_answers[number] = PostEvent.CONFIRM if is_shown else PostEvent.FAIL
        if is_shown:
            self.shown.append(number)
        if is_answered:
            self.answer(number)
        # The timeout may fire just after the answer, as well as in its place.
        self.attempt(number, PostEvent.LOSE_TRACK)

    def answer(self, number):
        change = Change(self.owed_answers.pop(number))
        self.posts[number] = rules.advance(self.posts[number], change)

    @rule(
        text=st.sampled_from("xy"),
        to=st.sampled_from("ab"),
        kind=st.sampled_from(["prose", "publish", "send"]),
        event=st.sampled_from([PostEvent.SEND, PostEvent.QUEUE]),
        is_shown=st.booleans(),
        is_answered=st.booleans(),
    )
    def write(self, text, to, kind, event, is_shown, is_answered):
        new = post(text=text, to=to, kind=kind, silences=kind != "prose", id=len(self.posts))
        change = rules.screen(new, self.posts, can_be_silenced=kind == "prose")
        self.posts.append(rules.advance(new, change or Change(event)))
        if self.posts[-1].state == "sending":
            self.send(new.id, is_shown, is_answered)

    @rule(is_shown=st.booleans(), is_answered=st.booleans())
    def send_whatever_the_table_allows(self, is_shown, is_answered):
        for number in range(len(self.posts)):
            self.attempt(number, PostEvent.QUEUE)
            self.attempt(number, PostEvent.SEND)
            if self.posts[number].state == "sending":
                self.send(number, is_shown, is_answered)

    @rule()
    def expire_the_outbox(self):
        for each in self.posts:
            if each.state == "queued":
                self.attempt(each.id, PostEvent.HOLD)

    @rule()
    def answer_late(self):
        for number in list(self.owed_answers):
            self.answer(number)

    @rule()
    def lose_the_connection(self):
        self.owed_answers.clear()

    @invariant()
    def no_words_are_shown_twice(self):
        words = [(self.posts[number].aim, self.posts[number].text) for number in self.shown]
        assert len(words) == len(set(words))

    @invariant()
    def the_record_never_contradicts_the_platform(self):
        for each in self.posts:
            assert each.may_have_posted if each.id in self.shown else each.state != "delivered"

    @invariant()
    def prose_is_shown_or_pending_or_drafted(self):
        for each in self.posts:
            if each.kind == "prose" and each.id not in self.shown:
                assert each.state in ("queued", "repeated") or rules.needs_draft(each)


TestPosting = Posting.TestCase
TestPosting.settings = settings(QUICK, max_examples=60, stateful_step_count=25)


@pytest.mark.parametrize(
    ("current", "attempts", "expected"),
    [
        ("held", ["held", "failed"], "held"),
        ("held", ["unconfirmed", "failed"], "unconfirmed"),
        ("unconfirmed", ["failed"], "held"),
        ("held", ["held", "queued"], "queued"),
        ("dismissed", ["failed"], "dismissed"),
        ("dismissed", ["delivered"], "delivered"),
    ],
)
def test_a_drafts_state_follows_its_attempts(current, attempts, expected):
    assert rules.draft_state(current, [post(each) for each in attempts]) == expected
