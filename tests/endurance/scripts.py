"""The questions that the agent is asked, and the scripted rounds with which it answers them.

Each word of an answer encodes its question, its own number and the place that it is meant for, and
depends on nothing else. If a round is lost before it is stored, the host asks for it again and gets
the same words, but none of them has left the host yet. So a word that reaches a server twice was
repeated by the host, even if the host did that by running a whole turn again.
"""

import itertools
import re
from typing import NamedTuple

from host_core import Destination, Place, Text, ToolCall

LONGEST_POST = 200
SCRIPTS = (
    *("prose", "long", "lookup", "segments", "send", "long_send", "publish"),
    *("search", "extract", "drafts"),
)
REMIND = "remind"
"""The script that sets a reminder, whose text is the question with the next number."""

PLAIN_TOOLS = "lookup", "erase", "wipe"
"""The servers' tools that post nothing. Only strangers ask for the last two."""

BRIEFING = re.compile(r"This turn answers (?:thread '(\w+)' of )?channel '(\w+)' on server '(\w+)'")
_QUESTION = re.compile(r"\bquestion h(\d+)@ (\w+) ([\w/]+) ([\w/]+)")
_OUTCOME = re.compile(r"Your request (\w+), to ")
_WORD = re.compile(r"\bq\d+w\d+@[\w/]+")


class Room(NamedTuple):
    """A place: a server, a channel and an optional thread."""

    server: str
    channel: str
    thread: str = ""

    @classmethod
    def of(cls, place):
        return cls(place.server_id, place.channel_id, place.thread_id or "")

    def __str__(self):
        return "/".join(self)

    @property
    def is_a_chat(self):
        """False for a room that stands for one of a server's plain tools."""
        return self.channel not in PLAIN_TOOLS

    @property
    def place(self):
        return Place(Destination(self.server, self.channel), self.thread or None)

    @property
    def address(self):
        """The fields that name this place in a message or in a call's arguments."""
        return {"channelId": self.channel} | ({"threadId": self.thread} if self.thread else {})


ALERTS = Room("pager", "alerts")
"""The place for the host's alerts. Nobody asks anything on its server."""

GUEST = "guest"
"""The name of each thread in which a stranger asks begins with this."""


class Question(NamedTuple):
    """A message that wakes the agent, and names the script that answers it.

    `room` is where it is asked. `elsewhere` is where the script sends, publishes or looks things
    up.
    """

    number: int
    script: str
    room: Room
    elsewhere: Room

    def __str__(self):
        return f"question h{self.number}@ {self.script} {self.room} {self.elsewhere}"


def question_in(text):
    """Returns the question that `text` contains, or None."""
    if not (found := _QUESTION.search(text)):
        return None
    number, script, *rooms = found.groups()
    return Question(int(number), script, *(Room(*room.split("/")) for room in rooms))


def outcome_in(text):
    """Returns the id of the request for approval whose outcome `text` tells, or None."""
    found = _OUTCOME.match(text)
    return found and found[1]


def is_about_approval(text):
    """Whether a post is the host's own: the alert for a request, or the reply to an answer."""
    return bool(re.match(r"mcpl-host \(\w+\): ", text))


def room_briefed_in(text):
    """Returns the room that a notice says a turn answers, or None if `text` is no such notice."""
    found = BRIEFING.search(text)
    return found and Room(found[3], found[2], found[1] or "")


def words_in(text):
    """Returns the scripted words that `text` contains."""
    return _WORD.findall(text)


def room_meant_by(word):
    return Room(*word.partition("@")[2].split("/"))


def rounds_for(question):
    """Returns the model's answer to a question, as a list of blocks for each round."""
    numbers, there = itertools.count(), question.elsewhere

    def words(room, count=2):
        return " ".join(f"q{question.number}w{next(numbers)}@{room}" for _ in range(count))

    def prose(count=2):
        return Text(words(question.room, count))

    def call(name, **arguments):
        return ToolCall(f"call_{question.number}_{next(numbers)}", name, arguments)

    def plain(tool):
        return call(f"{there.server}--{tool}", text=words(Room(there.server, tool), 1))

    def lookup():
        return plain("lookup")

    def publish(count):
        where = {"serverId": there.server, "atRoot": not there.thread, **there.address}
        return call("channel_publish", content=words(there, count), **where)

    def send(count):
        return call(f"{there.server}--send", text=words(there, count), **there.address)

    several_posts = LONGEST_POST // 6
    match question.script:
        case "prose":
            return [[prose()]]
        case "long":
            return [[prose(several_posts)]]
        case "lookup":
            return [[prose(), lookup()], [lookup(), lookup()], [prose()]]
        case "segments":
            return [[prose(), lookup(), prose()], [prose()]]
        case "send":
            return [[prose(), send(2)], [prose()]]
        case "long_send":
            return [[send(several_posts), lookup()], [prose()]]
        case "publish":
            return [[prose(), publish(several_posts)], [prose()]]
        case "post":
            return [[publish(2)], [prose()]]
        case "erase" | "wipe":
            return [[plain(question.script)], [prose()]]
        case "search":
            # The second search finds the newest words of any answer, even one that is under way.
            searches = [call("history--search", query=q, limit=3) for q in ("chatter", "w0@")]
            return [searches, [prose()]]
        case "extract":
            newest, where = {"order": "newest", "limit": 3}, {"serverId": there.server}
            in_one_room = call("history--extract", **newest, **where, channelId=there.channel)
            # The store numbers its rows much as the test numbers messages, so this is any row.
            guessed = call("history--read", id=f"m{question.number}", format="raw")
            return [[in_one_room, call("history--extract", **newest), guessed], [prose()]]
        case "remind":
            # A post elsewhere would need approval, if the reminder lost its asker's rights.
            later = question._replace(number=question.number + 1, script="post")
            seconds = (0.05, 0.3, 1, 3)[question.number % 4]
            return [[call("schedule--add", text=str(later), in_seconds=seconds)], [prose()]]
        case "drafts":
            return [[call("drafts", action="list")], [prose()]]
