"""`mcpl-host context`: prints one request to the model, and what its tokens go on."""

from pathlib import Path
from textwrap import indent

import click
from attrs import asdict

from host_core.cli import output
from host_core.cli.steering import PlaceOptions, with_control
from host_core.clock import to_the_second
from host_core.control.encoding import to_json
from host_core.values.content import Block, Image, Thinking, ToolResult, body_of
from host_core.values.control import Control
from host_core.values.reports import ContextView


def context(
    path: Path, message: str | None, number: int | None, options: PlaceOptions, *, as_json: bool
) -> None:
    if options.are_given and (message or number is not None):
        raise click.UsageError("Give either a MESSAGE and --round, or a channel, but not both.")

    async def read(control: Control) -> ContextView:
        if options.are_given:
            return await control.context_now(await options.resolve(control))
        return await control.context(message, round=number)

    view = with_control(path, read)
    if as_json:
        output.json(to_json(view))
    else:
        _print_request(view)
        _print_tokens(view)


def _print_request(view: ContextView) -> None:
    _print_section("System prompt", view.system)
    _print_section("Tools", ", ".join(tool.name for tool in view.tools) or "None.")
    for message in view.messages:
        heading = "To the model" if message.role == "user" else "From the model"
        _print_section(heading, "\n".join(map(_as_text, message.content)))


def _print_section(heading: str, text: str) -> None:
    """Prints a heading and its text, which is indented so that it cannot forge a heading."""
    output.line(heading, colour="cyan")
    output.line(indent(text, "  ") + "\n")


def _as_text(block: Block) -> str:
    match block:
        case Image():
            return f"[image: {block.mime_type}]"
        case Thinking():
            return "[reasoning]"
        case ToolResult():
            heading = f"[{'error' if block.is_error else 'result'} of {block.name}]"
            return "\n".join([heading, *map(_as_text, block.content)])
    return body_of([block])


def _print_tokens(view: ContextView) -> None:
    where = view.place or "no channel"
    if view.turn_id is None:
        output.line(f"This is what {view.model} would be shown now, for {where}.")
    else:
        output.line(
            f"This is what {view.model} was shown at {to_the_second(view.time)}, in round "
            f"{view.round} of {view.rounds} of turn {view.turn_id}, for {where}."
        )
    output.line(f"Its circle is {view.circle}.")
    if view.summaries:
        output.line(f"Its summaries are {', '.join(view.summaries)}.")
    sizes, total = asdict(view.tokens), view.tokens.total
    rows = ((part, f"{size:,}", f"{size / total:.0%}") for part, size in sizes.items())
    output.table(("Part", "Tokens", "Share"), rows, "Estimated tokens")
    if view.counted_tokens:
        output.line(f"The model's API counted {view.counted_tokens:,} tokens.")
