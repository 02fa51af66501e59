"""`check_plugin` passes a good plugin, and names what is wrong with a bad one."""

import pytest

from host_core.testing import check_plugin

GOOD = """
from host_core import Carrier, Family, hookimpl
from send_tool_specs import SendTool

@hookimpl
def mcpl_families():
    return [Family("board", ("board-server",))]

@hookimpl
def mcpl_send_tools():
    return [SendTool("post_note", words=("body",), silences=True, family="board")]
"""


def listing(**tools):
    return {"tools": [{"name": n, "inputSchema": {"properties": p}} for n, p in tools.items()]}


BODY = {"body": {"anyOf": [{"type": "null"}, {"type": "string"}]}}


@pytest.mark.parametrize(
    ("more", "tools", "problem", "excuse"),
    [
        (
            "",
            listing(post_notes=BODY),
            "lists no tool 'post_note'; did you mean 'post_notes'",
            {"not_listed": ["post_note"], "not_sends": ["post_notes"]},
        ),
        (
            "",
            listing(post_note={"text": {}}),
            "no string argument 'body'",
            {"not_listed": ["post_note.body"]},
        ),
        ("", listing(post_note={"body": {"type": "integer"}}), "no string argument 'body'", None),
        (
            "",
            listing(post_note=BODY, send_dm=BODY),
            "send_dm looks like a send",
            {"not_sends": ["send_dm"]},
        ),
        ("@hookimpl\ndef mcpl_aim(cal): ...", listing(post_note=BODY), "cal", None),
        (
            "@hookimpl\ndef mcpl_aims(): ...",
            listing(post_note=BODY),
            "did you mean 'mcpl_aim'",
            None,
        ),
        (
            "@hookimpl\ndef mcpl_carry(text): return Carrier('post_note', {'text': text})",
            listing(post_note=BODY),
            "is given 'text'",
            None,
        ),
        (
            "@hookimpl\ndef mcpl_carry(): return Carrier('post', {})",
            {"result": listing(post_note=BODY)},
            "carried by 'post'",
            None,
        ),
        ("def mcpl_aim(): ...", listing(post_note=BODY), "add @hookimpl", None),
        (
            "@hookimpl\ndef mcpl_aim(call): call.arguments['to']",
            listing(post_note=BODY),
            "mcpl_aim fails on bare input: KeyError",
            None,
        ),
        (
            "@hookimpl\ndef mcpl_read_send(result): result.text",
            listing(post_note=BODY),
            "mcpl_read_send fails",
            None,
        ),
        (
            "@hookimpl\ndef mcpl_send_tools(): return [SendTool('post_note', ['body'], True)]",
            listing(post_note=BODY),
            "names none of the plugin's families",
            None,
        ),
        (
            "@hookimpl\ndef mcpl_families(): return [Family('board')]",
            listing(post_note=BODY),
            "recognises the server name",
            None,
        ),
    ],
)
def test_each_problem_is_named(install, more, tools, problem, excuse):
    install("board", f"{GOOD}\n{more}")
    with pytest.raises(AssertionError, match=problem):
        check_plugin("board", tools, server_name="board-server")
    if excuse:
        check_plugin("board", tools, server_name="board-server", **excuse)


def test_the_entry_point_must_be_installed_and_have_hooks(install):
    install("board", "")
    with pytest.raises(AssertionError, match=r"entry point 'boar'.*did you mean 'board'"):
        check_plugin("boar")
    with pytest.raises(AssertionError, match="implements no hook"):
        check_plugin("board")
