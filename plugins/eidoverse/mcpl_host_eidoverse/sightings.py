"""Learns from a message who is in its world."""

import re

from host_core import Inbound
from mcpl_host_eidoverse.messages import REPLAYED, is_notice
from mcpl_host_eidoverse.whereabouts import Whereabouts

# A notice names people only in its text. An id may hold spaces, so only fixed wordings are read.
_MET = re.compile(
    r"\* (.+?) (?:arrived in the world$|walked up to you$|(?:reaches toward|touches) your )"
)
_NEARBY = re.compile(r"\* (?!\d+ nearby)(.+?) nearby — ")
_LEFT = re.compile(r"\* (.+) left the world$")
_MEETINGS = "eidoverse:presence", "eidoverse:approach", "eidoverse:reach", "eidoverse:touch"


def learn(message: Inbound, whereabouts: Whereabouts) -> None:
    """`message` is as the server wrote it."""
    if message.place is None or message.author is None:
        return
    world, text, tags = message.place.channel_id, message.text, message.tags
    if not is_notice(message):
        # A replayed mention may be older than what is known.
        if REPLAYED not in tags or whereabouts.last_seen(message.author.id) is None:
            whereabouts.see(message.author.id, world)
    elif "eidoverse:presence" in tags and (left := _LEFT.match(text)):
        whereabouts.see_leave(left[1], world)
    elif not tags.isdisjoint(_MEETINGS) and (met := _MET.match(text)):
        whereabouts.see(met[1], world)
    elif "eidoverse:activity-digest" in tags and (nearby := _NEARBY.match(text)):
        for person in nearby[1].split(", "):
            whereabouts.see(person, world)
