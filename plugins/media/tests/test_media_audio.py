"""How audio is transcribed, and what waits for it."""

import logging
import wave
from io import BytesIO

import pytest

KEY = "sk-test-0123456789abcdef"


async def test_a_voice_note_is_transcribed_and_can_be_searched(agent, files, endpoint):
    output = BytesIO()
    with wave.open(output, "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(range(256)) * 10)
    endpoint.answers.insert(0, (503, {}))
    await agent.start(transcription=endpoint.settings | {"api_key": KEY, "language": "en"})
    seen = await agent.gets(files.audio(output.getvalue(), "audio/mpeg"))
    assert "not the words of the message's author.]\n> The ferry leaves at noon.\n" in seen
    _, (path, authorization, form) = endpoint.requests
    assert (path, authorization) == ("/v1/audio/transcriptions", f"Bearer {KEY}")
    assert (form["file"].get_filename(), form["file"].get_content_subtype()) == ("audio.wav", "wav")
    assert {name: part.get_payload(decode=True) for name, part in form.items()} == {
        "model": b"whisper-1",
        "language": b"en",
        "response_format": b"json",
        "file": output.getvalue(),
    }
    assert len(await agent.finds("ferry leaves")) == 1


async def test_audio_is_left_alone_unless_an_endpoint_is_configured(agent, files):
    assert "[attachment: audio audio/ogg" in await agent.gets(files.audio())


async def test_a_conversion_delays_no_acknowledgement_and_no_other_room(agent, files, endpoint):
    rig, chat = agent.rig, agent.chat
    endpoint.released.clear()
    await agent.start(transcription=endpoint.settings)
    rig.model.will("To the other room.", "To the voice note.")
    assert (await chat.hear("a", "", content=[files.audio()]))["accepted"]
    await endpoint.until(endpoint.asked)
    assert (await chat.hear("b", "Are you there?"))["accepted"]
    await chat.until(lambda: chat.posts)
    assert chat.posts == [("b", "To the other room.")]
    endpoint.released.set()
    await chat.until(lambda: len(chat.posts) == 2)
    assert chat.posts[1] == ("a", "To the voice note.")
    assert "The ferry leaves at noon." in rig.model.seen()


@pytest.mark.slow
async def test_stopping_the_host_kills_the_worker(agent, files, endpoint):
    endpoint.never_answers = True
    await agent.start(transcription=endpoint.settings)
    await agent.chat.hear("a", "", content=[files.audio()])
    await endpoint.until(endpoint.asked)
    await agent.rig.stop()
    await endpoint.until(endpoint.hung_up)


@pytest.mark.slow
async def test_a_silent_endpoint_gets_a_note_and_the_worker_is_killed(agent, files, endpoint):
    endpoint.never_answers = True
    await agent.start(transcription=endpoint.settings | {"timeout_seconds": 3})
    assert "took more than 3 s" in await agent.gets(files.audio())
    await endpoint.until(endpoint.hung_up)


async def test_a_refusal_does_not_show_the_key(agent, files, endpoint, caplog):
    caplog.set_level(logging.DEBUG)
    endpoint.answers = [(401, {"error": {"message": f"{KEY} is wrong"}})]
    await agent.start(transcription=endpoint.settings | {"api_key": KEY})
    seen = await agent.gets(files.audio())
    for text in seen, caplog.text:
        assert "answered 401 (api_key may be wrong)" in text and KEY[:10] not in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("answer", "note", "requests"),
    [
        ((500, {}), "because the endpoint answered 500.", 2),
        ((307, {}), "because the endpoint answered 307.", 1),
        ((200, ["text"]), "answer has no transcript", 1),
        ((200, {"text": " "}), "No speech was found", 1),
        ((200, {"text": "far too long"}), "> far too\n[The transcript is cut", 1),
    ],
)
async def test_an_unusual_answer_gets_a_note(agent, files, endpoint, answer, note, requests):
    endpoint.answers = [answer]
    await agent.start(transcription=endpoint.settings, max_characters=7)
    assert note in await agent.gets(files.audio())
    assert len(endpoint.requests) == requests


@pytest.mark.slow
async def test_a_playlist_is_not_sent_to_the_endpoint(agent, files, endpoint):
    await agent.start(transcription=endpoint.settings)
    seen = await agent.gets(files.audio(f"#EXTM3U\n{endpoint.url}/a.mp3".encode()))
    assert "in a format that is not supported" in seen and not endpoint.requests
