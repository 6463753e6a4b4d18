"""livefit show, watch, streams and delete"""

import contextlib
import json
import sys
from typing import Any

import click

import livefit
from livefit.cli import arguments, flags
from livefit.cli.arguments import Questions
from livefit.core.display import json_text, text
from livefit.errors import DamagedError
lazy from livefit.cli import answers

_REDRAW = "\x1b[H\x1b[J"


@click.command(
    epilog="\b\nExamples:\n  livefit show boiler --predict 2027-03-01\n"
    "  livefit show boiler --last 7d --every 1d\n  livefit show disks --time-to 95"
)
@click.argument("stream")
@arguments.questions
@arguments.past
@flags.connection
def show(stream: str, asked: dict[str, Any], past: dict[str, Any], server: dict[str, Any]) -> None:
    """Print a stream's fit and checks, or a fleet's table."""
    with flags.connect(server) as client:
        found = client.get(stream)
        printer = answers.print_fit if isinstance(found, livefit.Stream) else answers.print_fleet
        printer(found, Questions(**asked, **past))


@click.command(
    epilog="\b\nExamples:\n  livefit watch boiler\n"
    "  livefit watch disks/db-1 --time-to 95 | jq .time_to.status"
)
@click.argument("stream")
@click.option(
    "--every",
    type=click.FloatRange(0, 86_400),
    default=0.25,
    show_default=True,
    help="The fewest seconds between two fits.",
)
@arguments.questions
@flags.connection
def watch(stream: str, every: float, asked: dict[str, Any], server: dict[str, Any]) -> None:
    """Follow a stream: live on a terminal, and as JSON lines when piped."""
    questions = Questions(**asked)
    with flags.connect(server) as client:
        found = client.get(stream)
        if not isinstance(found, livefit.Stream):
            raise click.UsageError(f"{stream!r} is a fleet: name a member, as in '{stream}/KEY'")
        for fit in found.watch(every, questions.inference):
            paragraphs, facts = answers.describe_fit(fit, questions)
            if questions.as_json or not sys.stdout.isatty():
                click.echo(json_text.as_json(facts))
            else:
                title = f"{text.printable(stream)}  (Ctrl-C ends)"
                click.echo(_REDRAW + "\n\n".join(filter(None, [title, str(fit), *paragraphs])))


@click.command(epilog="Example: livefit streams disks/")
@click.argument("prefix", default="")
@arguments.where
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@flags.connection
def streams(prefix: str, where: list[str] | None, as_json: bool, server: dict[str, Any]) -> None:
    """List the streams whose names start with PREFIX, and how many rows each has."""
    with flags.connect(server) as client:
        counts = client.counts(prefix, where)
    if as_json:
        click.echo(json.dumps([{"name": name, "n": n} for name, n in counts.items()]))
    elif counts:
        click.echo(text.as_text([[name, str(n), ""] for name, n in counts.items()]))


@click.command(epilog="Example: livefit delete boiler disks/db-1")
@click.argument("names", nargs=-1, required=True, metavar="STREAM...")
@click.option("--yes", is_flag=True, help="Do not ask first, as is done on a terminal.")
@flags.connection
def delete(names: tuple[str, ...], yes: bool, server: dict[str, Any]) -> None:
    """Delete streams, members or whole fleets, for good."""
    with flags.connect(server) as client:
        for name in names:
            with contextlib.suppress(DamagedError):  # It exists, and deleting is its cure.
                client.get(name)
        if sys.stdin.isatty() and not yes:
            click.confirm(f"Delete {', '.join(map(repr, names))} for good?", abort=True)
        for name in dict.fromkeys(names):
            client.delete(name)
