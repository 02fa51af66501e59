import time
from email.utils import formatdate

import anyio
import pytest

from host_core import Image, ModelError, Text, Thinking, ToolCall, ToolResult

OLD_IMAGE = Image("image/gif", "R0lGODlhb2xk")
NEW_IMAGE = Image("image/gif", "R0lGODlhbmV3")


@pytest.mark.parametrize(
    ("status", "message", "fields", "kind"),
    [
        (408, "timed out", {}, "transient"),
        (409, "conflict", {}, "transient"),
        (429, "slow down, or shorten the context length", {}, "transient"),
        (500, "oops", {}, "transient"),
        (529, "Overloaded", {}, "transient"),
        (413, "request too large", {}, "context"),
        (400, "prompt is too long: 210000 tokens > 200000 maximum", {}, "context"),
        (400, "input length and `max_tokens` exceed context limit", {}, "context"),
        (400, "Your credit balance is too low", {}, "fatal"),
        (429, "no", {"details": {"error_code": "enforced_spend_limit_reached"}}, "fatal"),
        (400, "bad field", {}, "fatal"),
        (401, "bad key", {}, "fatal"),
        (404, "no such model", {}, "fatal"),
    ],
)
async def test_a_status_is_classified_and_not_retried(api, failure, status, message, fields, kind):
    api.will_fail(status, message, **fields)
    error = await failure()
    assert (error.kind, len(api.bodies)) == (kind, 1)
    assert f"{status}: {message}" in str(error)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "1", "Retry-After-Ms": "250"}, 0.25),
        ({"Retry-After": "soon"}, None),
        ({"Retry-After": "inf"}, None),
        ({}, None),
    ],
)
async def test_retry_after_is_passed_on(api, failure, headers, seconds):
    api.will_fail(429, "slow down", headers)
    assert (await failure()).retry_after == seconds


async def test_retry_after_may_be_a_date(api, failure):
    api.will_fail(503, "later", {"Retry-After": formatdate(time.time() + 600, usegmt=True)})
    assert 500 < (await failure()).retry_after <= 600


async def test_a_lost_connection_is_transient(api, failure):
    api.will_hang_up()
    assert (await failure()).kind == "transient"


async def test_a_garbled_stream_is_transient(api, failure):
    api.answers.append(lambda http: http.answer(200, "event: message_start\ndata: {\n\n", {}))
    assert (await failure()).kind == "transient"


async def test_a_stream_of_the_wrong_shape_is_still_a_model_error(api, failure):
    api.will_stream({"type": "content_block_delta"})
    assert (await failure()).kind == "fatal"


async def test_cancelling_a_round_hangs_up(api, open_model, request_of):
    async with open_model() as model:
        api.will_stream(end="never")
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(model.respond, request_of())
            assert await anyio.to_thread.run_sync(api.streaming.wait, 10)
            tasks.cancel_scope.cancel()
        assert await anyio.to_thread.run_sync(api.abandoned.wait, 10)
        assert (await model.respond(request_of())).content == (Text("ok"),)


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "image dimensions exceed max allowed size: 8000 pixels"),
        (500, "image input is not supported"),
        (413, "request too large"),
    ],
)
async def test_a_rejected_image_is_left_out_from_then_on(
    api, open_model, request_of, status, message
):
    result = ToolResult("a", (OLD_IMAGE,))
    request = request_of([Text("Look")], [ToolCall("a", "look")], [result])
    api.will_fail(status, message)
    async with open_model() as model:
        await model.respond(request)
        await model.respond(request)
    assert [OLD_IMAGE.data in str(body) for body in api.bodies] == [True, False, False]
    assert "image left out" in str(api.body)


async def test_older_images_are_left_out_before_the_newest(api, ask):
    api.will_fail(400, "too many images")
    await ask([OLD_IMAGE], [Text("Nice")], [NEW_IMAGE])
    assert OLD_IMAGE.data not in str(api.body)
    assert NEW_IMAGE.data in str(api.body)


async def test_an_image_is_kept_if_leaving_it_out_did_not_help(api, open_model, request_of):
    api.will_fail(400, "no model is called image-9")
    api.will_fail(400, "no model is called image-9")
    async with open_model() as model:
        with pytest.raises(ModelError, match="image-9"):
            await model.respond(request_of([OLD_IMAGE]))
        await model.respond(request_of([OLD_IMAGE]))
    assert OLD_IMAGE.data in str(api.body)


async def test_rejected_thinking_is_left_out_and_newer_thinking_kept(api, open_model, request_of):
    def round_with(thought):
        return [
            Thinking("anthropic", {"type": "thinking", "thinking": thought, "signature": "s"}),
            Text("Hm"),
        ], [Text("Go on")]

    api.will_fail(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    async with open_model() as model:
        await model.respond(request_of([Text("Hi")], *round_with("stale")))
        await model.respond(request_of([Text("Hi")], *round_with("stale"), *round_with("fresh")))
    assert ["stale" in str(body) for body in api.bodies] == [True, False, False]
    assert "fresh" in str(api.body)
