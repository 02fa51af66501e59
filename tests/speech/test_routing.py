import pytest

from host_core import Routing, RoutingMode, Say, Thinking, TurnStarted
from host_core.testing import StandInServer, call, channel, reply
from support import after, notices, place, plugin, routing, working

MARKERS = pytest.mark.parametrize(("mode", "to"), [("explicit", ">>"), ("hybrid", ">>>")])


async def test_locus_posts_each_segment_where_it_was_asked_and_reads_no_marker(rig, chat):
    await rig.start(chat)
    joined = reply("one", Thinking("scripted", {}), "two", call("chat--read"), "three")
    await rig.turn(chat, "b", joined, ">>a four")
    assert chat.posts == [("b", "one\ntwo"), ("b", "three"), ("b", ">>a four")]


async def test_disabled_posts_nothing_drafts_nothing_and_never_types(rig, chat):
    await rig.start(chat, **routing("disabled"))
    await rig.turn(chat, "a", reply("mine", call("channel_publish", content="yours")), ">>a mine")
    assert chat.posts == [("a", "yours")]
    assert await rig.drafts() == []
    assert chat.sent("channels/typing") == []


@pytest.mark.parametrize(
    ("mode", "rule"),
    [
        ("locus", "posted in the conversation"),
        ("explicit", " >>TARGET"),
        ("hybrid", " >>>TARGET"),
        ("disabled", "is private"),
    ],
)
async def test_the_model_is_told_the_rules_of_its_mode(rig, chat, mode, rule):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a")
    assert rule in rig.model.requests[0].system


@pytest.mark.parametrize(
    ("mode", "rounds", "posts"),
    [
        ("explicit", [">>b x", "y\n>>a z"], [("b", "x"), ("b", "y"), ("a", "z")]),
        ("explicit", [">>b", "x"], [("b", "x")]),
        ("explicit", [">>b x\n>> quoted"], [("b", "x\n>> quoted")]),
        ("explicit", ["  >>#B\r\nx"], [("b", "x")]),
        ("explicit", [">>b x\n>>skip_reply mine", "y"], [("b", "x"), ("b", "y")]),
        ("hybrid", ["x\n>>> b y", "z"], [("a", "x"), ("b", "y"), ("b", "z")]),
        ("hybrid", [">>b x"], [("a", ">>b x")]),
        ("hybrid", [">>>skip_reply mine", "mine too\n>>>b z"], [("b", "z")]),
    ],
)
async def test_envelopes_and_pins(rig, chat, mode, rounds, posts):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", *map(working, rounds))
    assert chat.posts == posts
    assert await rig.drafts() == []


async def test_a_pin_ends_with_its_turn(rig, chat):
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", ">>>b x")
    await rig.turn(chat, "a", "y")
    assert chat.posts == [("b", "x"), ("a", "y")]


@MARKERS
@pytest.mark.parametrize(
    "code", ["```py\n{}a 1\n```", "~~~\n{}a 1\n~~~", "````\n```\n{}a 1\n````", "```\n{}a 1"]
)
async def test_a_marker_inside_a_code_fence_is_text(rig, chat, mode, to, code):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}b see\n{code.format(to)}")
    assert chat.posts == [("b", f"see\n{code.format(to)}")]


@MARKERS
async def test_a_marker_after_a_closed_fence_counts(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}b ```\n1```\n{to}a and ```inline``` code\n{to}b end")
    assert [channel_id for channel_id, _ in chat.posts] == ["b", "a", "b"]


@MARKERS
async def test_a_lone_bang_asks_for_another_turn_at_the_same_place(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}b ! first", f"{to}b !important")
    assert chat.posts == [("b", "first"), ("b", "!important")]
    assert [turn.place for turn in rig.events(TurnStarted)] == [place("a"), place("a")]


@MARKERS
async def test_an_unknown_target_bounces_and_unsent_sends_the_words_again(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}nowhere the \\1 answer", f"{to}b PS: {{{{unsent}}}}")
    assert "no channel is called 'nowhere'. Candidates: chat:a" in notices(rig)[-1]
    assert chat.posts == [("b", "PS: the \\1 answer")]
    assert await rig.drafts() == []


@MARKERS
async def test_unsent_kept_private_dismisses_the_draft(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}nowhere x", f"{to}skip_reply {{{{unsent}}}}")
    assert (chat.posts, await rig.drafts()) == ([], [])


async def test_unsent_with_nothing_to_stand_for_is_not_posted(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", ">>nowhere x", working(">>a {{unsent}}"), ">>b {{unsent}}")
    assert chat.posts == [("a", "x")]
    assert "no bounced draft" in notices(rig)[-1]


@MARKERS
async def test_an_ambiguous_target_bounces_with_the_candidates(rig, mode, to):
    one = StandInServer("one", [channel("1", "#ops (Acme)"), channel("here")])
    two = StandInServer("two", [channel("2", "#ops (Bolt)")])
    await rig.start(one, two, **routing(mode))
    await rig.turn(one, "here", f"{to}#ops x")
    assert one.posts == two.posts == []
    assert "one:1 ('#ops (Acme)'), two:2 ('#ops (Bolt)')" in notices(rig)[-1]
    assert await rig.drafts() == ["x"]


@MARKERS
async def test_a_bad_target_clears_the_pin(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", working(f"{to}b x\n{to}nowhere y"), working("z"))
    assert chat.posts == [("b", "x")]
    assert await rig.drafts() == ["y", "z"]


async def test_words_after_a_failed_hybrid_envelope_do_not_follow_it(rig, chat):
    chat.on["channels/publish"] = lambda _: {"delivered": False}
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", working(">>>b x"), "y")
    assert chat.posts == [("b", "x")]
    assert await rig.drafts() == ["x", "y"]


async def test_bounces_wake_the_agent_twice_running_and_no_more(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "one", "two", "three", ">>a unasked")
    assert (chat.posts, await rig.drafts()) == ([], ["one", "two", "three"])


@pytest.mark.parametrize(
    ("third", "woken"),
    [([working(">>a ok"), ">>nowhere 3"], True), ([">>a ok\n>>nowhere 3"], False)],
)
async def test_only_a_clean_round_starts_the_count_of_bounces_afresh(rig, chat, third, woken):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "1", "2", *third, ">>a woken")
    assert chat.posts == [("a", "ok")] + [("a", "woken")] * woken


async def test_a_new_message_starts_the_count_of_bounces_afresh(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "1", after(lambda: chat.hear("a", "well?"), "2"), "3", ">>a woken")
    assert chat.posts == [("a", "woken")]


@pytest.mark.parametrize(("last", "woken"), [("y", True), ("", False), (">>>a y", False)])
async def test_a_bounce_in_mid_turn_wakes_an_agent_that_talks_on_into_it(rig, chat, last, woken):
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", working(">>>nowhere x"), last, ">>>b {{unsent}}")
    assert (("b", "x") in chat.posts) == woken


@MARKERS
async def test_words_that_touch_their_target_bounce(rig, chat, mode, to):
    await rig.start(chat, **routing(mode))
    await rig.turn(chat, "a", f"{to}a:42")
    assert (await rig.drafts(), len(rig.model.requests)) == (["a:42"], 2)


async def test_a_bounce_is_not_settled_by_the_same_words_going_elsewhere(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", ">>nowhere done\n>>a done", ">>b {{unsent}}")
    assert (chat.posts, await rig.drafts()) == ([("a", "done"), ("b", "done")], [])


async def test_a_bounce_is_settled_by_writing_its_words_out_again(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "done", ">>a done")
    assert (chat.posts, await rig.drafts()) == ([("a", "done")], [])


async def test_each_use_of_unsent_has_its_own_fate(rig, chat):
    chat.on["channels/publish"] = lambda p: {"delivered": p["channelId"] == "a", "threadId": None}
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "x", ">>a {{unsent}}\n>>b {{unsent}}")
    assert [(draft.text, draft.place) for draft in await rig.host.drafts()] == [("x", place("b"))]


async def test_a_line_of_code_that_ends_in_backticks_does_not_close_its_fence(rig, chat):
    code = "```\nstrip(s)  # of ```\n```"
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", f"{code}\n>>>skip_reply mine")
    assert chat.posts == [("a", code)]


async def test_a_bad_target_with_no_words_does_not_stand_in_for_unsent(rig, chat):
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", ">>>nowhere words\n>>>neither", ">>>b {{unsent}}")
    assert chat.posts == [("b", "words")]


async def test_a_bad_target_in_private_narration_does_not_swallow_the_answer(rig, chat):
    await rig.start(chat, **routing("hybrid", narration="final"))
    await rig.turn(chat, "a", working(">>>nowhere let me see"), "42", "42")
    assert (chat.posts, await rig.drafts()) == ([("a", "42")], [])


async def test_unsent_inside_a_code_fence_is_text(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", "secret", ">>b ```\n{{unsent}}\n```")
    assert (chat.posts, await rig.drafts()) == ([("b", "```\n{{unsent}}\n```")], ["secret"])


async def test_a_follow_up_comes_with_a_reminder_of_the_pin(rig, chat):
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "a", after(lambda: chat.hear("a", "and?"), working(">>>b x")))
    assert "your text still goes to channel 'b'" in notices(rig)[-1]


@pytest.mark.parametrize(("target", "posts"), [("b", [("b", "y")]), ("skip_reply", [])])
async def test_a_target_in_private_narration_still_pins(rig, chat, target, posts):
    await rig.start(chat, **routing("hybrid", narration="final"))
    await rig.turn(chat, "a", working(f">>>{target} ! x"), "y")
    assert (chat.posts, await rig.drafts(), len(rig.model.requests)) == (posts, [], 2)


async def test_the_wake_of_a_bounce_keeps_the_place_of_its_turn(rig, chat):
    await rig.start(chat, **routing("hybrid"))
    await rig.turn(chat, "b", ">>>nowhere x", "sorry", threadId="t")
    assert [(p["channelId"], p["threadId"]) for p in chat.sent("channels/publish")] == [("b", "t")]


@pytest.mark.parametrize(
    ("target", "found"),
    [
        ("@ANN", "d1"),
        ("<@7>", "d1"),
        ("@annabel", "d2"),
        ("900", "c"),
        ("s:c", "c"),
        ("#General", "c"),
        ("@an", None),
        ("@annab", None),
        ("@general", None),
        ("gen", None),
    ],
)
async def test_a_name_matches_exactly_or_not_at_all(rig, target, found):
    ann = {"channelType": "dm", "recipientName": "Ann", "recipientId": 7}
    channels = [
        channel("d1", "private", metadata=ann),
        channel("d2", "DM: Annabel"),
        channel("c", "#general (Acme)", address={"channelId": 900}),
    ]
    server = StandInServer("s", channels)
    await rig.start(server, **routing("explicit"))
    await rig.turn(server, "c", f">>{target} x")
    assert server.posts == ([(found, "x")] if found else [])


async def test_the_id_of_its_own_channel_means_the_place_of_the_turn(rig, chat, other):
    await rig.start(chat, other, **routing("explicit"))
    await rig.turn(chat, "a", ">>a x", threadId="t")
    await rig.turn(chat, "b", ">>a y")
    assert [(p["channelId"], p["threadId"]) for p in chat.sent("channels/publish")] == [("a", "t")]
    assert (other.posts, await rig.drafts()) == ([], ["y"])


async def test_the_place_does_not_move_to_whoever_wrote_last(rig, chat):
    await rig.start(chat)
    interrupted = after(lambda: chat.hear("b", "me too"), working())
    await rig.turn(chat, "a", interrupted, "for a", "for b")
    assert chat.posts == [("a", "for a"), ("b", "for b")]


@pytest.mark.parametrize(("mode", "text"), [("locus", "x"), ("explicit", ">>b x")])
async def test_the_place_does_not_follow_its_id_to_another_server(rig, chat, other, mode, text):
    async def move():
        await chat.unregister("b")
        await other.register(channel("b"))

    await rig.start(chat, other, **routing(mode))
    await rig.turn(chat, "b", after(move, text))
    assert chat.posts == other.posts == []
    assert await rig.drafts() == ["x"]


@pytest.mark.parametrize("home", [None, {"server": "chat", "channel": "b"}])
async def test_a_turn_with_no_channel_speaks_at_home_or_leaves_a_draft(rig, chat, home):
    await rig.start(chat, agent={"home": home})
    await rig.turn(chat, "a")
    rig.model.will("awake")
    await chat.push("tick")
    await rig.settle()
    assert (chat.posts, await rig.drafts()) == (([("b", "awake")], []) if home else ([], ["awake"]))


async def test_skip_reply_keeps_its_round_private_and_ends_the_turn(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", working("said"), reply("mine", call("skip_reply")), "never asked")
    assert (chat.posts, await rig.drafts()) == ([("a", "said")], [])
    assert len(rig.model.requests) == 2


async def test_a_refused_skip_reply_is_still_private_but_the_turn_goes_on(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("mine", call("skip_reply", wake_in_seconds="soon")), "said")
    assert chat.posts == [("a", "said")]


async def test_final_narration_keeps_text_beside_a_call_private(rig, chat):
    await rig.start(chat, **routing("locus", narration="final"))
    await rig.turn(chat, "a", working("let me see"), "42")
    assert (chat.posts, await rig.drafts()) == ([("a", "42")], [])
    assert "beside a tool call stays private" in rig.model.requests[0].system
    assert len(rig.model.requests) == 2


async def test_a_plugin_adds_a_mode_through_the_hooks_that_the_built_in_ones_use(rig, chat):
    shouting = plugin(
        mcpl_routing_modes=lambda: [RoutingMode(name="shout", instructions="You are loud.")],
        mcpl_route=lambda segment: Routing((Say(segment.text.upper(), place("b")),)),
    )
    await rig.start(chat, plugins=[shouting], **routing("shout"))
    await rig.turn(chat, "a", "hi")
    assert chat.posts == [("b", "HI")]
    assert rig.model.requests[0].system.endswith("You are loud.")


async def test_a_name_means_whichever_channel_has_it_now(rig, chat):
    await rig.start(chat, **routing("explicit"))
    await rig.turn(chat, "a", ">>#b One.")
    await chat.register(channel("b", "#hall"), channel("c", "#b"))
    await rig.turn(chat, "a", ">>#b Two.\n>>#hall Three.")
    await chat.register(channel("d", "#hall"))
    await rig.turn(chat, "a", ">>#hall Four.", "")
    assert chat.posts == [("b", "One."), ("c", "Two."), ("b", "Three.")]
    assert "ambiguous" in (await rig.host.drafts())[0].reason
