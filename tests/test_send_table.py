import pytest

from send_tool_specs import ConflictingRows, Row, SendTable, SendTool, bare_name


def row(source, *words, name="send", silences=False, family=None):
    return Row(SendTool(name, words, silences, family), source)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"content": "first", "text": "second"}, "first"),
        ({"content": None, "text": "second"}, "second"),
        ({"text": " kept as written "}, " kept as written "),
        ({"content": " \n", "text": "second"}, None),
        ({"content": 0, "text": "second"}, None),
        ({"content": ["first"]}, None),
        ({"other": "x"}, None),
        ("content", None),
        (None, None),
    ],
)
def test_the_words_are_in_the_first_argument_that_is_there(arguments, words):
    assert SendTable.of([row("p", "content", "text")]).words("s--send", arguments) == words


@pytest.mark.parametrize(
    ("name", "found"),
    [
        ("send", True),
        ("s--send", True),
        ("a--b--send", True),
        ("s--send_all", False),
        (None, False),
    ],
)
def test_a_tool_matches_by_its_bare_name(name, found):
    assert SendTable.of([row("p", "text")]).words(name, {"text": "x"}) == ("x" if found else None)
    assert (bare_name(name or "") == "send") == found


SOURCES = ["operator", "family", "no family", "server s"]


@pytest.mark.parametrize("first", range(len(SOURCES)))
def test_the_first_source_that_has_a_row_decides(first):
    present = SOURCES[first:]
    rows = [row("family", "x", family="f"), row("no family", "x"), row("rival", "x", family="g")]
    table = SendTable.of(
        [each for each in rows if each.source in (*present, "rival")],
        [("s*", row("operator", "x"))] if "operator" in present else [],
    ).with_server("s", "f", [SendTool("send", ["x"], True)])
    assert table.find("send", "s").source == SOURCES[first]


def test_the_row_of_an_operator_applies_to_the_server_it_names():
    table = SendTable.of([], [("s", row("operator", "x"))])
    assert (bool(table.find("s--send")), bool(table.find("t--send"))) == (True, False)


def test_only_a_server_of_no_family_gets_the_families_merged():
    rows = [row("z", "message", "text", family="z", silences=True), row("a", "text", family="a")]
    table = SendTable.of(rows).with_server("plain", None).with_server("owned", "other")
    assert table.find("plain--send").tool == SendTool("send", ("text", "message"), True)
    assert table.find("owned--send") is None


def test_two_sources_may_agree_on_a_row_but_not_differ():
    assert len(SendTable.of([row("one", "x"), row("two", "x")]).rows) == 1
    with pytest.raises(
        ConflictingRows, match="'one' and 'two' disagree about the send tool 'send'"
    ):
        SendTable.of([row("one", "x"), row("two", "x", silences=True)])


@pytest.mark.parametrize(
    "arguments", [("", ["x"], True), ("n", "text", True), ("n", [], True), ("n", ["x"], "yes")]
)
def test_a_malformed_row_is_refused(arguments):
    with pytest.raises((TypeError, ValueError)):
        SendTool(*arguments)


def test_the_operator_may_name_a_tool_as_the_model_sees_it():
    table = SendTable.of([], [("*", row("operator", "x", name="s--send"))])
    assert (bool(table.find("send", "s")), bool(table.find("send", "t"))) == (True, False)
