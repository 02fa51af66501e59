"""The table of a post's states, and the rules that keep words from being posted twice."""

from collections import Counter
from contextlib import suppress
from typing import get_args

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, invariant, rule

from host_core.speech import rules
from host_core.speech.rules import TRANSITIONS, Change, InvalidTransition, PostEvent
from host_core.values.posts import Post, PostState
from host_core.values.speech import Reason
from support import QUICK, place

EXPECTED = """
            SEND    QUEUE  CONFIRM   LOSE_TRACK  FAIL   BOUNCE  HOLD SKIP_REPEAT KEEP_PRIVATE
new         sending queued -         unconfirmed -      bounced held repeated    private
queued      sending -      -         -           -      -       held -           -
sending     -       queued delivered unconfirmed failed bounced held -           -
unconfirmed -       -      delivered unconfirmed failed bounced held -           -
delivered   -       -      -         delivered   -      -       -    -           -
failed      -       -      -         failed      -      -       -    -           -
bounced     -       -      -         bounced     -      -       -    -           -
held        -       -      -         held        -      -       -    -           -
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


@pytest.mark.parametrize(("is_late", "state"), [(False, "sending"), (True, "held")])
def test_the_rest_of_long_words_is_sent_only_after_a_timely_answer(is_late, state):
    rest = rules.next_part(post("sending", id=7, draft_id="d"), "rest", is_late=is_late)
    assert (rest.state, rest.text, rest.continues) == (state, "rest", 7)
    assert (rest.id, rest.draft_id) == (None, None)


def test_the_reasons_that_decide_a_reminder_keep_their_stored_form():
    stored = {
        "a send tool already spoke there in this turn": Reason.SEND_TOOL_SPOKE,
        "a send tool may have spoken there in this turn": Reason.SEND_TOOL_MAY_HAVE_SPOKEN,
        "written beside a tool call": Reason.NARRATION,
    }
    assert {text: Reason(text) for text in stored} == stored


class Posting(RuleBasedStateMachine):
    """An agent that repeats itself, a server that may not answer, and a host that may crash.

    The host here is careless: it tries to send or queue any post at any time, so only the table
    and the screening keep the platform from showing the same words twice.
    """

    numbers = Bundle("numbers")

    def __init__(self):
        super().__init__()
        self.posts = []
        self.platform = Counter()
        self.in_flight = set()
        self.owed_answers = {}
        self.shown = set()

    def attempt(self, number, event):
        with suppress(InvalidTransition):
            self.posts[number] = rules.advance(self.posts[number], Change(event))

    @rule(
        target=numbers,
        text=st.sampled_from("xy"),
        to=st.sampled_from("ab"),
        kind=st.sampled_from(["prose", "publish", "send"]),
        event=st.sampled_from([PostEvent.SEND, PostEvent.QUEUE]),
    )
    def write(self, text, to, kind, event):
        new = post(text=text, to=to, kind=kind, silences=kind != "prose", id=len(self.posts))
        change = rules.screen(new, self.posts, can_be_silenced=kind == "prose")
        self.posts.append(rules.advance(new, change or Change(event)))
        return new.id

    @rule(number=numbers, is_shown=st.booleans(), is_answered=st.booleans())
    def send(self, number, is_shown, is_answered):
        self.attempt(number, PostEvent.SEND)
        sent = self.posts[number]
        if sent.state != "sending" or number in self.in_flight:
            return
        self.in_flight.add(number)
        self.owed_answers[number] = PostEvent.CONFIRM if is_shown else PostEvent.FAIL
        if is_shown:
            self.platform[sent.aim, sent.text] += 1
            self.shown.add(number)
        if not is_answered:
            self.time_out(number)

    @rule(number=numbers)
    def queue(self, number):
        if number not in self.in_flight:
            self.attempt(number, PostEvent.QUEUE)

    @rule(number=numbers)
    def expire(self, number):
        if self.posts[number].state == "queued":
            self.attempt(number, PostEvent.HOLD)

    @rule(number=numbers)
    def answer(self, number):
        if event := self.owed_answers.pop(number, None):
            self.in_flight.discard(number)
            self.posts[number] = rules.advance(self.posts[number], Change(event))

    @rule(number=numbers)
    def time_out(self, number):
        self.in_flight.discard(number)
        self.attempt(number, PostEvent.LOSE_TRACK)

    @rule()
    def crash(self):
        self.owed_answers.clear()
        for each in self.posts:
            if each.state == "sending":
                self.time_out(each.id)

    @invariant()
    def no_words_are_shown_twice(self):
        assert max(self.platform.values(), default=0) <= 1

    @invariant()
    def the_record_never_contradicts_the_platform(self):
        for each in self.posts:
            assert each.may_have_posted if each.id in self.shown else each.state != "delivered"

    @invariant()
    def prose_is_shown_or_pending_or_drafted(self):
        for each in self.posts:
            if each.kind == "prose" and each.id not in self.shown:
                is_pending = each.state in ("sending", "queued")
                assert is_pending or rules.needs_draft(each) or each.state == "repeated"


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
