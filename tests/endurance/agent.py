"""The plugin that runs inside the host under test.

It provides a model that plays the scripts, a send tool, a limit on the length of a post, the fact
that DMs are private, and a way to count the host's tasks.
"""

import asyncio
import random
import signal
from contextlib import nullcontext

import anyio

from endurance.circles import DMS
from endurance.markers import markers_in_request
from endurance.outages import Gate
from endurance.request_log import RequestLog
from endurance.scripts import ALERTS, GUEST, LONGEST_POST, question_in, room_briefed_in, rounds_for
from host_core import Limits, ModelProvider, ModelReply, Privacy, Text, Thinking, hookimpl
from send_tool_specs import SendTool

NAME = "endurance"

MOST_REPEATED = 30
"""The most markers that a summary repeats, so that it stays within the length asked for."""


class Player:
    """A model that plays the next round of the newest question in the place that it is told of.

    It does not remember where it is in a script, so it survives a kill. Each reply has a thinking
    block that records the round's number, and the next request shows that block again.
    """

    def __init__(self, context, latency, edition):
        self._context, self._latency = context, latency
        self._gate, self._log = Gate(), RequestLog(edition)

    async def respond(self, request):
        turn, number = self._context.turn, None
        match request.purpose:
            case "round":
                number, marker, content = _next_round(request, turn)
            case "summary":
                marker = f"s{random.getrandbits(48)}@"
                content = [Text(" ".join([marker, *_to_repeat(request)]))]
            case _:
                marker, content = None, [Text("ready")]
        with self._log.answering(request, turn, marker):
            await anyio.sleep(random.uniform(0, self._latency))
            self._gate.check(request.purpose, turn and turn.place, number)
            return ModelReply(tuple(content))


def _next_round(request, turn):
    """Returns the number of the round to play, the marker of its reasoning, and its blocks."""
    blocks = [block for message in request.messages for block in message.content]
    notices = (b.text for b in blocks if isinstance(b, Text) and b.text.startswith("<host_notice>"))
    *_, room = filter(None, map(room_briefed_in, notices))
    question, unanswered, last = None, [], None
    for block in blocks:
        if isinstance(block, Thinking) and block.data["room"] == str(room):
            unanswered, last = [], block.data
        elif isinstance(block, Text) and (asked := question_in(block.text)) and asked.room == room:
            unanswered.append(question := asked)
    is_a_strangers = room.thread.startswith(GUEST)
    if is_a_strangers and not unanswered and (last is None or last["turn"] != turn.id):
        return 0, None, []  # The outcome of a request for approval woke this turn.
    number, rounds = 0 if unanswered else last["round"] + 1, rounds_for(question)
    if number >= len(rounds):  # This round is a reminder about held text, which may stay held.
        return number, None, []
    # The mark is stored in history, so the audit can tell which questions the model saw.
    mark = {
        "marker": f"t{question.number}@",
        "turn": turn.id,
        "room": str(room),
        "question": question.number,
        "round": number,
        "answers": [each.number for each in unanswered],
    }
    return number, mark["marker"], [Thinking(NAME, mark), *rounds[number]]


def _to_repeat(request):
    """Returns the markers for a summary to repeat: all that it was given, or a sample of them."""
    markers = markers_in_request(request)
    return random.sample(markers, min(len(markers), MOST_REPEATED))


async def count_tasks_on_request():
    """Prints the number of asyncio tasks each time that the process receives SIGUSR1."""
    with anyio.open_signal_receiver(signal.SIGUSR1) as requests:
        async for _ in requests:
            # anyio ends idle worker threads only when it is given work, so give it some.
            await anyio.to_thread.run_sync(int)
            print(len(asyncio.all_tasks()), end="", flush=True)  # One write, read in one piece.


@hookimpl
def mcpl_models(context):
    return [ModelProvider(NAME, lambda settings: nullcontext(Player(context, **settings.options)))]


@hookimpl
def mcpl_send_tools():
    return [SendTool("send", words=("text",), silences=True)]


@hookimpl
def mcpl_limits(server, call):
    if server.id == ALERTS.server:  # An alert is easier to audit in one piece.
        return None
    return Limits(length=LONGEST_POST) if call is None or call.server_tool == "send" else None


@hookimpl
def mcpl_privacy(channel):
    return Privacy(is_private=True) if channel.id in DMS else None


@hookimpl
def mcpl_services():
    return [count_tasks_on_request]
