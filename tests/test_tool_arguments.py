"""One attrs class gives a tool both its input schema and the parsing of its calls."""

from typing import Annotated, Literal, Optional

import pytest
from attrs import field, frozen, make_class, validators

from host_core import Tool, ToolArguments, ToolError
from host_core.testing import call, reply
from support import plugin


@frozen(kw_only=True)
class Roll(ToolArguments):
    player: Annotated[str, "Who rolls."]
    sides: int = field(default=6, validator=validators.ge(2))


def taking(kind, **options):
    """Returns a class whose one argument, `x`, has this type."""
    declared = make_class("Declared", {"x": field(**options)}, bases=(ToolArguments,))
    declared.__annotations__ = {"x": kind}
    return declared


def refusal(declared, arguments):
    with pytest.raises(ToolError) as caught:
        declared.parse(arguments)
    return str(caught.value)


def test_the_schema_describes_each_field_and_requires_those_with_no_default():
    assert Roll.input_schema() == {
        "type": "object",
        "properties": {
            "player": {"type": "string", "description": "Who rolls."},
            "sides": {"type": "integer"},
        },
        "required": ["player"],
    }


def test_changing_a_schema_does_not_change_the_next():
    Roll.input_schema()["properties"]["sides"]["maximum"] = 20
    assert Roll.input_schema()["properties"]["sides"] == {"type": "integer"}


@pytest.mark.parametrize(
    ("kind", "schema", "accepted", "refused", "expected"),
    [
        (str, {"type": "string"}, ["a", " a "], [1, True, ["a"]], "a string"),
        (int, {"type": "integer"}, [0, -5], [1.5, "1", True, float("inf")], "a whole number"),
        (float, {"type": "number"}, [1, 1.5], ["1.5", True], "a number"),
        (bool, {"type": "boolean"}, [True, False], [0, 1, "no"], "true or false"),
        (
            Literal["a", "b"],
            {"type": "string", "enum": ["a", "b"]},
            ["a", "b"],
            ["c", ["a"], {}],
            "one of a, b",
        ),
        (
            list[str],
            {"type": "array", "items": {"type": "string"}},
            [[], ["a", "b"]],
            ["ab", ["a", 1], [None], {"a": "b"}],
            "a list of strings",
        ),
    ],
)
def test_each_type_has_a_schema_and_is_never_coerced(kind, schema, accepted, refused, expected):
    for declared in taking(kind), taking(kind | None):
        assert declared.input_schema()["properties"] == {"x": schema}
        assert [declared.parse({"x": value}).x for value in accepted] == accepted
        for value in refused:
            assert refusal(declared, {"x": value}) == f"x must be {expected}, not {value!r}"


def test_a_whole_number_may_be_written_with_a_decimal_point():
    assert repr(Roll.parse({"player": "Ann", "sides": 20.0}).sides) == "20"


@pytest.mark.parametrize(
    "kind",
    [
        Annotated[int | None, "How many."],
        Annotated[int, "How many."] | None,
        Annotated[Optional[int], "How many.", object()],  # noqa: UP045
    ],
)
def test_a_description_may_stand_inside_or_outside_the_none(kind):
    described = {"type": "integer", "description": "How many."}
    assert taking(kind).input_schema()["properties"] == {"x": described}


def test_a_null_counts_as_left_out():
    assert Roll.parse({"player": "Ann", "sides": None, "other": None}) == Roll(player="Ann")


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "player is missing"),
        ({"player": None}, "player is missing"),
        ({"player": ""}, "player is blank"),
        ({"player": " \n"}, "player is blank"),
        ({"player": "Ann", "side": 4}, "side is not an argument here; they are player, sides"),
        ({"player": "Ann", "sides": 1}, "'sides' must be >= 2: 1"),
    ],
)
def test_a_refusal_names_the_argument(arguments, problem):
    assert refusal(Roll, arguments) == problem


@pytest.mark.parametrize(
    "arguments", [{"x" * 9999: 1}, {"sides": "x" * 9999}, {"sides": -(10**999)}]
)
def test_a_refusal_is_short_however_long_the_call(arguments):
    assert len(refusal(Roll, {"player": "Ann"} | arguments)) <= 300


def test_unknown_arguments_can_be_ignored():
    assert Roll.parse({"player": "Ann", "side": 4}, ignore_unknown=True) == Roll(player="Ann")


def test_a_tool_may_take_no_arguments():
    declared = make_class("Declared", {}, bases=(ToolArguments,))
    assert declared.input_schema()["properties"] == {}
    assert refusal(declared, {"x": 1}) == "x is not an argument here; there are none"


def test_a_trailing_underscore_is_not_part_of_the_name():
    @frozen
    class Range(ToolArguments):
        from_: str

    assert Range.input_schema()["required"] == ["from"]
    assert Range.parse({"from": "May"}).from_ == "May"
    assert refusal(Range, {"from_": "May"}) == "from_ is not an argument here; they are from"


def test_a_converter_gets_its_value_unchecked_and_may_refuse_it():
    lenient = taking(str, converter=str)
    assert lenient.input_schema()["properties"] == {"x": {"type": "string"}}
    assert [lenient.parse({"x": value}).x for value in (7, " ")] == ["7", " "]
    assert refusal(lenient, {}) == "x is missing"
    assert "'many'" in refusal(taking(int, converter=int), {"x": "many"})


def test_a_subclass_adds_arguments_and_rules_to_those_of_its_base():
    @frozen(kw_only=True)
    class Bet(Roll):
        guess: int

        def __attrs_post_init__(self):
            if self.guess > self.sides:
                raise ValueError("guess is more than sides")

    assert list(Bet.input_schema()["properties"]) == ["player", "sides", "guess"]
    assert list(Roll.input_schema()["properties"]) == ["player", "sides"]
    assert Bet.parse({"player": "Ann", "guess": 3}) == Bet(player="Ann", guess=3)
    assert refusal(Bet, {"player": "Ann", "guess": 7}) == "guess is more than sides"
    assert "sides" in refusal(Bet, {"player": "Ann", "guess": 1, "sides": 1})


@pytest.mark.parametrize(
    "kind", [dict[str, str], list, list[Roll], tuple[str, ...], int | str, Literal[1], Roll]
)
def test_an_unsupported_type_is_the_authors_error_and_not_the_models(kind):
    with pytest.raises(TypeError, match=r"Declared\.x has the type"):
        taking(kind).input_schema()
    with pytest.raises(TypeError, match=r"Declared\.x has the type"):
        taking(kind).parse({})


async def test_the_model_is_offered_the_schema_and_reads_a_refusal(rig, chat):
    async def run(arguments, round):
        roll = Roll.parse(arguments)
        return f"{roll.player} rolled {roll.sides}"

    tool = Tool(name="roll", description="", input_schema=Roll.input_schema(), run=run)
    await rig.start(chat, plugins=[plugin(mcpl_tools=lambda: [tool])])
    await rig.turn(chat, "a", reply(call("roll", player="Ann"), call("roll", sides=4)))
    [offered] = (each for each in rig.model.requests[0].tools if each.name == "roll")
    assert offered.input_schema == Roll.input_schema()
    assert [(each.text, each.is_error) for each in rig.model.results()] == [
        ("Ann rolled 6", False),
        ("player is missing", True),
    ]
