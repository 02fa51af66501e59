"""The envelope parser, fed whatever a model might write."""

import re

from hypothesis import given
from hypothesis import strategies as st

from host_core import Destination, Hold, Place, Say, Segment, UnknownTarget
from host_core.builtin.routing import mcpl_route
from support import QUICK, place

NOISE = [
    ">>",
    ">>>",
    ">>>>",
    "a",
    "b",
    "nowhere",
    "skip_reply",
    "!",
    "```",
    "~~~",
    "- ",
    "{{unsent}}",
]
SPACES = [" ", "\n", "\n", "\r\n", "\t", "\u2028", "\0"]
MODES = st.sampled_from(["explicit", "hybrid"])


def route(text, mode):
    def resolve(target):
        if target not in ("a", "b"):
            raise UnknownTarget("no such channel")
        return Place(Destination("chat", target))

    return mcpl_route(Segment(text=text, mode=mode, resolve=resolve, place=place("home"))).steps


@QUICK
@given(st.lists(st.sampled_from([*NOISE, *SPACES, None, None, None]), max_size=30), MODES)
def test_no_word_is_doubled_or_out_of_order_and_only_a_target_is_lost(pieces, mode):
    text = "".join(piece or f" w{number} " for number, piece in enumerate(pieces))
    steps = route(text, mode)
    written = re.findall(r"w\d+", text)
    routed = [word for step in steps for word in re.findall(r"w\d+", step.text)]
    targets = re.findall(r"(?m)^[ \t]*>>>[ \t]+(w\d+)", text)
    assert routed == [word for word in written if word in routed]
    assert set(written) - set(routed) <= set(targets)


@QUICK
@given(st.lists(st.sampled_from(["a", "b", "nowhere", "skip_reply"]), max_size=5), MODES, st.data())
def test_words_go_where_their_own_marker_says_whatever_a_fence_holds(targets, mode, data):
    marker = ">>" if mode == "explicit" else ">>>"
    code = st.lists(st.sampled_from([f"{marker}a", f"{marker}skip_reply", "x", "~~~"]), max_size=3)
    bodies = ["\n".join(["see", "```", *data.draw(code), "```"]) for _ in targets]
    text = "\n".join(f"{marker}{to} {body}" for to, body in zip(targets, bodies, strict=True))
    steps = route(text, mode)
    fates = {Hold: "nowhere"}
    went = [
        s.place.channel_id if isinstance(s, Say) else fates.get(type(s), "skip_reply")
        for s in steps
    ]
    assert (went, [step.text for step in steps]) == (targets, bodies)
