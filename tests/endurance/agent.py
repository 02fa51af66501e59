"""The plugin that runs inside the host under test.

It provides a model that plays the scripts, a send tool, a limit on the length of a post, and a way
to count the host's tasks.
"""

import asyncio
import random
import signal
from contextlib import nullcontext

import anyio

from endurance.outages import Gate
from endurance.request_log import RequestLog
from endurance.scripts import ALERTS, LONGEST_POST, question_in, rounds_for
from host_core import Limits, ModelProvider, ModelReply, Text, Thinking, hookimpl
from send_tool_specs import SendTool

NAME = "endurance"

_FIXED_REPLIES = {"summary": "People asked, and I answered.", "probe": "ready"}


class Player:
    """A model that answers the newest question with the next round of that question's script.

    It does not remember where it is in a script, so it survives a kill. Each reply has a thinking
    block that records the round's number, and the next request shows that block again.
    """

    def __init__(self, context, latency, edition):
        self._context, self._latency = context, latency
        self._gate, self._log = Gate(), RequestLog(edition)

    async def respond(self, request):
        if request.purpose != "round":
            return await self._answer(request)
        with self._log.answering(request, self._context.turn):
            return await self._answer(request)

    async def _answer(self, request):
        await anyio.sleep(random.uniform(0, self._latency))
        if request.purpose in _FIXED_REPLIES:
            self._gate.check(request.purpose)
            return ModelReply((Text(_FIXED_REPLIES[request.purpose]),))
        question, unanswered, last = None, [], None
        for block in (block for message in request.messages for block in message.content):
            if isinstance(block, Thinking):
                unanswered, last = [], block.data
            elif isinstance(block, Text) and (asked := question_in(block.text)):
                unanswered.append(question := asked)
        number = 0 if unanswered else last["round"] + 1
        self._gate.check("round", number)
        rounds = rounds_for(question)
        if number >= len(rounds):  # This round is a reminder about held text, which may stay held.
            return ModelReply()
        # The mark is stored in history, so the audit can tell which questions the model saw.
        answers = [each.number for each in unanswered if each.room == question.room]
        mark = {"question": question.number, "round": number, "answers": answers}
        return ModelReply((Thinking(NAME, mark), *rounds[number]))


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
def mcpl_services():
    return [count_tasks_on_request]
