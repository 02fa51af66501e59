"""Which refusals count as a rate limit, and what happens to the words."""

import time

import pytest

from host_core import Posted
from host_core.testing import RpcError
from mcpl_host_telegram import mcpl_retry_after

pytestmark = pytest.mark.slow

CLUB = "home:supergroup:77"
SLOW_MODE = (
    "A wait of 2 seconds is required before sending another message in this chat"
    " (caused by SendMessageRequest)"
)
FLOOD = "A wait of 300 seconds is required (caused by SendMessageRequest)"
FROM_A_TOOL = "Rate limit exceeded (FloodWait): Telegram requires waiting"
WAITS = {
    SLOW_MODE: 2,
    f"Internal error: {SLOW_MODE}": 2,
    f"Internal error: {FLOOD}": 300,
    f"could not confirm topic 500 in this forum ({FLOOD}); nothing was posted": 300,
    "Internal error: RPCError 420: SLOWMODE_WAIT_7 (caused by SendMessageRequest)": 7,
    "SLOWMODE_WAIT_7": 7,
    "FLOOD_WAIT_0": 0,
    "FLOOD_PREMIUM_WAIT_8": 8,
    f"{FROM_A_TOOL} 90 seconds before repeating this operation.": 90,
    f"{FROM_A_TOOL} an unknown duration before repeating this operation.": 0,
}
LOOKALIKES = [
    "An error occurred (code: GEN-ERR-061).",
    "Internal error: Request was unsuccessful 6 time(s)",
    f"Internal error: could not parse {FLOOD!r}",
    f"Part 1 was posted.\n{FLOOD}",
    "invalid threadId 'FLOOD_WAIT_5': expected a forum topic id",
    "could not confirm topic 500 in this forum (timed out); nothing was posted",
    "FLOOD_WAIT_X",
    "FLOOD_WAIT_" + "9" * 5000,
]


def test_only_a_refusal_for_a_rate_limit_asks_for_a_wait():
    expected = WAITS | dict.fromkeys(LOOKALIKES)
    assert {error: mcpl_retry_after(error) for error in expected} == expected


def refuse_once(tg, error, *, attempt=1):
    """Makes the server refuse one publish. Returns the time of each attempt."""
    times = []

    def answer(params):
        times.append(time.monotonic())
        if len(times) == attempt:
            raise RpcError(-32603, f"Internal error: {error}")
        return tg.server.answer("channels/publish", params)

    tg.server.on["channels/publish"] = answer
    return times


def delivered(tg):
    return [each.text for each in tg.rig.events(Posted) if each.delivery.outcome == "delivered"]


@pytest.mark.parametrize("targets", [False, True])
async def test_refused_prose_is_posted_once_and_in_order_after_the_pause(tg, targets):
    times = refuse_once(tg, SLOW_MODE)
    await tg.start(targets=targets)
    for words in "One.", "Two.":
        await tg.turn(CLUB, words, threadId="500")
    await tg.rig.until(lambda: "Two." in delivered(tg))
    assert tg.posts == [(CLUB, words) for words in ("One.", "One.", "Two.")]
    assert times[1] - times[0] >= 2
    # On a build that cannot target a topic, a reply to the topic's first message also lands in it.
    again = tg.publishes[1]
    assert again["threadId"] == "500" if targets else again["replyToMessageId"] in ("1001", "500")
    assert (delivered(tg), await tg.rig.drafts()) == (["One.", "Two."], [])


async def test_only_the_refused_part_of_a_long_text_is_sent_again(tg):
    refuse_once(tg, "FLOOD_WAIT_0", attempt=2)
    await tg.start()
    one, two, three = (letter * 4000 for letter in "abc")
    await tg.turn(CLUB, f"{one}\n\n{two}\n\n{three}")
    await tg.rig.until(lambda: three in delivered(tg))
    assert [words for _, words in tg.posts] == [one, two, two, three]
    assert await tg.rig.drafts() == []


async def test_an_error_that_only_quotes_a_rate_limit_is_not_retried(tg):
    refuse_once(tg, f"could not parse {FLOOD!r}")
    await tg.start()
    for words in "One.", "Two.":
        await tg.turn(CLUB, words)
    assert tg.posts == [(CLUB, "One."), (CLUB, "Two.")]
    assert await tg.rig.drafts() == ["One."]
