"""Which refusals count as a rate limit, and what happens to the words."""

import time

import pytest

from host_core import Posted
from host_core.testing import RpcError, call, reply
from mcpl_host_slack import SlackPlugin

pytestmark = pytest.mark.slow

CODE = "An API error occurred: ratelimited"
WAITS = {
    "ratelimited": 0,
    CODE: 0,
    "An API error occurred: rate_limited": 0,
    f"Internal error: {CODE}": 0,
    f"The server answered with an error: {CODE}": 0,
    f"{CODE}\n\nNothing was posted: Slack is rate-limiting calls, and asks to wait 1 second.": 1,
    "Nothing was posted: Slack is rate-limiting calls, and asks to wait 30 seconds.": 30,
    "A rate-limit has been reached, you may retry this request in 30 seconds": 30,
    "A rate limit was exceeded (url: chat.postMessage, retry-after: 12)": 12,
    "Retry header did not contain a valid timeout (url: chat.postMessage, retry-after header: )": 0,
    "Slack refused the post (ratelimited); nothing was posted": 0,
    f"could not confirm thread 1.1 in C1 ({CODE}); nothing was posted": 0,
}
LOOKALIKES = [
    "An API error occurred: internal_error",
    "An API error occurred: ratelimited_later",
    f"An API error occurred: fatal_error\n{CODE}",
    f"{CODE}\n\nWhether the message was posted is unknown.",
    f'Could not post "{CODE}"',
    'invalid threadId "ratelimited": expected a ts',
    "ratelimited is what the user typed",
    f"Part 1 was posted. {CODE}",
    "Nothing was posted: Slack has no thread under message ratelimited.",
]


def test_only_a_refusal_for_a_rate_limit_asks_for_a_wait():
    expected = WAITS | dict.fromkeys(LOOKALIKES)
    assert {error: SlackPlugin().mcpl_retry_after(error) for error in expected} == expected


def refuse_once(slack, way, error):
    """Makes the server refuse its first post. Returns the time of each attempt."""
    method, times = "tools/call" if way == "tool" else "channels/publish", []

    def answer(params):
        times.append(time.monotonic())
        if len(times) > 1:
            return slack.answer(method, params)
        if way == "error":
            raise RpcError(-32603, error)
        return slack.failure(error) if way == "tool" else {"delivered": False, "reason": error}

    slack.on[method] = answer
    return times


def delivered(rig):
    return [each.text for each in rig.events(Posted) if each.delivery.outcome == "delivered"]


WAYS = pytest.mark.parametrize(
    ("exact", "way"), [(True, "error"), (True, "reason"), (False, "tool")]
)


@WAYS
async def test_refused_prose_is_posted_once_and_in_order_after_the_pause(mcpl_rig, slack, way):
    error = "A rate-limit has been reached, you may retry this request in 2 seconds"
    times = refuse_once(slack, way, error)
    await slack.start()
    for words in "One.", "Two.":
        await mcpl_rig.turn(slack, "slack:C1", words, threadId="1.1")
    await mcpl_rig.until(lambda: "Two." in delivered(mcpl_rig))
    assert slack.said == [("C1", "1.1", words) for words in ("One.", "One.", "Two.")]
    assert times[1] - times[0] >= 2
    assert (delivered(mcpl_rig), await mcpl_rig.drafts()) == (["One.", "Two."], [])


@WAYS
async def test_an_error_that_only_quotes_a_rate_limit_is_not_retried(mcpl_rig, slack, way):
    refuse_once(slack, way, f'Could not post "{CODE}"')
    await slack.start()
    for words in "One.", "Two.":
        await mcpl_rig.turn(slack, "slack:C1", words)
    assert [words for _, _, words in slack.said] == ["One.", "Two."]
    assert await mcpl_rig.drafts() == ["One."]


async def test_a_refused_send_is_not_repeated_and_holds_no_prose(mcpl_rig, slack):
    refuse_once(slack, "tool", "A rate limit was exceeded (url: chat.postMessage, retry-after: 1)")
    await slack.start()
    send = reply(call("slack--send_message", channelId="C1", content="One."))
    await mcpl_rig.turn(slack, "slack:C1", send, "Two.")
    assert [words for _, _, words in slack.said] == ["One.", "Two."]
    assert await mcpl_rig.drafts() == []
