"""Which circle each room is in, and what a turn there reads."""

import pytest
from attrs import evolve

from host_core import Config, ConfigError, Destination, Host, Privacy
from host_core.testing import ScriptedModel, channel
from support import APART, DM, STAFF, notices, overhear, plugin, raising, seen_in, shown


async def circle_of(rig, server, channel_id, **more):
    await rig.turn(server, channel_id, text=(text := f"asked {len(rig.model.requests)}."), **more)
    circle = (await rig.host.control.why(text)).circle
    assert (await rig.host.control.context(text)).circle == circle
    return circle


def describing(**answers):
    return plugin(mcpl_privacy=lambda channel: answers.get(channel.id))


async def test_reading_is_transitive_and_goes_one_way(rig, chat):
    board = {"name": "board", "channel": "board", "reads": "staff"}
    boss = {"name": "boss", "channel": "ann", "reads": ["board"]}
    await rig.start(chat, circles=[STAFF, board, boss], **APART)
    rooms = "hall", "staff-1", "board", "ann"
    for room in rooms:
        await overhear(chat, room, f"said in {room}")
    for number, room in enumerate(rooms, 1):
        seen = await seen_in(rig, chat, room)
        assert [each for each in rooms if f"said in {each}" in seen] == [*rooms[:number]]


async def test_a_star_reads_every_private_room(rig, chat):
    await rig.start(chat, circles=[{"name": "owner", "channel": "ann", "reads": "*"}], **APART)
    await rig.turn(chat, "bo", "my answer", text="SECRET", **DM)
    assert "SECRET" in await seen_in(rig, chat, "ann", **DM)
    assert "my answer" in shown(rig)


async def test_the_first_rule_wins_even_over_isolation(rig, chat):
    rules = [{"name": "shared", "channel": ["staff-2", "ann"]}, STAFF]
    await rig.start(chat, circles=[*rules, {"name": "staff", "channel": "board"}], **APART)
    found = [await circle_of(rig, chat, each) for each in ("staff-1", "staff-2", "board")]
    found += [await circle_of(rig, chat, each, **DM) for each in ("ann", "bo")]
    assert found == ["staff", "shared", "staff", "shared", "private:chat:bo"]


async def test_a_room_stays_private_whatever_is_said_of_it_later(rig, chat):
    await rig.start(chat, plugins=[describing(yard=Privacy(is_private=True))])
    await rig.turn(chat, "ann", **DM)
    await rig.stop()
    public = Privacy(is_private=False)
    await rig.start(chat, plugins=[describing(yard=public, ann=public)], **APART)
    assert await circle_of(rig, chat, "yard") == "private:chat:yard"
    assert await circle_of(rig, chat, "ann") == "private:chat:ann"


async def test_doubt_isolates_a_room_until_it_is_known_and_undoes_nothing(rig, chat):
    answers = {"yard": Privacy(is_private=None)}
    await rig.start(
        chat, plugins=[plugin(mcpl_privacy=lambda channel: answers.get(channel.id))], **APART
    )
    await overhear(chat, "yard", "in doubt")
    assert "in doubt" not in await seen_in(rig, chat, "hall")
    for answer in Privacy(is_private=False), Privacy(is_private=None, parent_prefix=""):
        answers["yard"] = answer
        await overhear(chat, "yard", "more")
        assert "in doubt" in await seen_in(rig, chat, "hall")


@pytest.mark.parametrize("hook", ["mcpl_privacy", "mcpl_read_channel", "mcpl_read_message"])
async def test_a_hook_that_raises_isolates_what_it_was_asked_about(rig, chat, hook):
    def fail_for(name):
        return (name == "yard" and raising(ValueError("a bug"))()) or None

    hooks = {
        "mcpl_read_message": lambda message: fail_for(message.place.channel_id),
        "mcpl_read_channel": lambda channel: fail_for(channel.id),
        "mcpl_privacy": lambda channel: fail_for(channel.id),
    }
    await rig.start(chat, plugins=[plugin(**{hook: hooks[hook]})], **APART)
    await rig.turn(chat, "yard", text="SECRET")
    assert "SECRET" in shown(rig)
    assert "SECRET" not in await seen_in(rig, chat, "hall")


async def test_a_whisper_knows_its_channel_and_nobody_else_knows_the_whisper(rig, chat):
    def whispers(message):
        is_one = "chat:private" in message.tags
        return (
            evolve(message, place=evolve(message.place, audience=message.author.id))
            if is_one
            else None
        )

    await rig.start(chat, plugins=[plugin(mcpl_read_message=whispers)], circles=[STAFF], **APART)
    await overhear(chat, "staff-1", "aloud")
    assert "aloud" in await seen_in(rig, chat, "staff-1", text="SECRET", **DM)
    assert "SECRET" not in await seen_in(rig, chat, "staff-1", author={"id": "bo"}, **DM)
    assert "SECRET" not in await seen_in(rig, chat, "staff-1")
    assert await circle_of(rig, chat, "staff-1") == "staff"


@pytest.mark.parametrize(
    ("rules", "privacy", "circle"),
    [
        ([], {"parent_prefix": "g:1:"}, "shared"),
        ([("staff", "g:2:*")], {"parent_prefix": "g:1:"}, "shared"),
        ([("staff", "g:1:22")], {"parent_prefix": "g:1:"}, "private:chat:g:1:9"),
        ([("staff", "*:22")], {"parent_prefix": "g:1:"}, "private:chat:g:1:9"),
        ([("club", "g:1:*")], {"parent_prefix": "g:1:"}, "club"),
        ([("staff", "g:1:22"), ("club", "g:1:*")], {"parent_prefix": "g:1:"}, "private:chat:g:1:9"),
        ([("staff", "g:1:22"), ("club", "g:1:9")], {"parent_prefix": "g:1:"}, "club"),
        ([("staff", "g:1:22")], {"parent_id": "g:1:22"}, "staff"),
        ([("staff", "g:1:22"), ("club", "g:1:*")], {"parent_id": "g:1:22"}, "staff"),
        ([("staff", "g:1:22")], {"parent_id": "hall"}, "shared"),
    ],
)
async def test_a_thread_is_where_its_parent_is_or_might_be(rig, chat, rules, privacy, circle):
    chat.channels.append(channel("g:1:9"))
    family = describing(**{"g:1:9": Privacy(is_private=False, **privacy)})
    await rig.start(chat, plugins=[family], circles=[{"name": n, "channel": c} for n, c in rules])
    assert await circle_of(rig, chat, "g:1:9") == circle


async def test_an_event_from_no_room_is_shared_unless_a_rule_names_its_server(rig, chat, other):
    rules = [{"name": "ops", "server": "other"}, {"name": "all", "server": "chat", "channel": "s*"}]
    home = {"home": {"server": "chat", "channel": "hall"}}
    await rig.start(chat, other, circles=rules, agent=home, **APART)
    await chat.push("a tick")
    await chat.push("SECRET from nowhere", tags=["chat:dm"])
    await rig.settle()
    rig.model.will("The disk is full.")
    await other.push("SECRET alarm")
    await rig.settle()
    assert "SECRET alarm" in shown(rig) and "from the private circle 'ops'" in notices(rig)[-1]
    seen = await seen_in(rig, chat, "hall")
    assert ("a tick" in seen, "The disk is full." in seen, "SECRET" in seen) == (True, True, False)


async def test_the_model_is_told_who_can_hear(rig, chat):
    await rig.start(chat, circles=[STAFF], **APART)
    told = []
    for room, more in ("hall", {}), ("staff-1", {}), ("ann", DM):
        await rig.turn(chat, room, **more)
        told.append(notices(rig)[-1].partition("'chat'. ")[2].strip())
    assert told == [
        "Everyone in that channel can hear you. What is said there is known in all your rooms.",
        "Everyone in that channel can hear you. Treat what is said there as private: it is kept "
        "from rooms that may not read its circle, 'staff'.",
        "It is a private room, so only its members can hear you. Treat what is said there as "
        "private: it is kept from rooms that may not read it.",
    ]
    preview = await rig.host.control.context_now(Destination("chat", "staff-2"))
    assert (preview.circle, "'ann'" in str(preview.messages)) == ("staff", False)


@pytest.mark.parametrize(
    ("table", "error"),
    [
        ({"circles": [STAFF | {"reads": ["staf"]}]}, r"circles\[0\].reads.*did you mean 'staff'"),
        ({"circles": [{"name": "*"}]}, "cannot have the `name`"),
        ({"read_tools": [{"name": "fetch"}]}, "either `argument` or `reads`"),
        ({"agent": {"max_concurrent_turns": 0}}, "max_concurrent_turns"),
    ],
)
def test_a_wrong_rule_is_refused(tmp_path, table, error):
    settings = {"model": {"provider": "scripted", "name": "m"}, **table}
    with pytest.raises(ConfigError, match=error):
        Host(Config.from_mapping(settings, tmp_path), plugins=[ScriptedModel()])


async def test_a_whisper_in_an_unregistered_channel_stays_with_its_audience(rig, chat):
    def read(message):
        if message.text == "SECRET":
            return evolve(message, place=evolve(message.place, audience=message.author.id))
        return None

    await rig.start(chat, plugins=[plugin(mcpl_read_message=read)], **APART)
    for author, text in ("ann", "SECRET"), ("bo", "OPEN"):
        origin = {"mcplChannelId": "unlisted", "authorId": author}
        await chat.push(text, origin=origin, tags=["chat:mention"])
        await rig.settle()
    assert ("OPEN" in shown(rig), "SECRET" in shown(rig)) == (True, False)
