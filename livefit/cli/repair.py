"""livefit forget, alter and rename"""

from typing import Any

import click

from livefit.cli import arguments, flags
from livefit.core.display import text, times
from livefit.core.inputs.span import Span
from livefit.core.options import parse_each


@click.command(
    epilog="Example: livefit forget boiler --from 2027-03-01T14:00 --to 2027-03-01T15:00"
)
@click.argument("stream")
@arguments.start
@arguments.end
@click.option("--yes", is_flag=True, help="Do not ask first.")
@flags.connection
def forget(stream: str, start: Any, end: Any, yes: bool, server: dict[str, Any]) -> None:
    """Remove the rows of a range of time from a stream, a member or a whole fleet, for good."""
    if start is None and end is None:
        raise click.UsageError("say which rows with --from, --to or both")
    span = arguments.as_usage(Span.to_forget, start, end)
    with flags.connect(server) as client:
        found = client.get(stream)
        count = found.forget(start, end, dry_run=True)
        click.echo(f"{stream!r} has {_rows(count)} {times.span(span.start, span.end)}.")
        if count and (yes or click.confirm("Remove them for good?", abort=True)):
            click.echo(f"Removed {_rows(found.forget(start, end))}.")


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


@click.command(
    epilog="\b\nExamples:\n  livefit alter boiler --window 1d --y-range 0..150\n"
    "  livefit alter boiler --unset window"
)
@click.argument("stream")
@arguments.options
@click.option("--unset", multiple=True, metavar="OPTION", help="Give an option its default again.")
@flags.connection
def alter(
    stream: str, options: dict[str, Any], unset: tuple[str, ...], server: dict[str, Any]
) -> None:
    """Change options of a stream or a fleet, and say what that does for its past rows."""
    changes = {name: value for name, value in options.items() if value is not None}
    for name in (each.replace("-", "_") for each in unset):
        if name in changes or name not in options:
            raise click.UsageError(f"--unset needs an option that is not also set, got {name!r}")
        changes[name] = None
    if not changes:
        raise click.UsageError("say what to change, such as --window 1d")
    arguments.as_usage(parse_each, changes)
    with flags.connect(server) as client:
        for note in client.get(stream).alter(**changes):
            click.echo(text.printable(note))


@click.command(epilog="Example: livefit rename boiler plant-1/boiler")
@click.argument("old")
@click.argument("new")
@flags.connection
def rename(old: str, new: str, server: dict[str, Any]) -> None:
    """Give a stream or a fleet another name, or a member another key."""
    with flags.connect(server) as client:
        client.rename(old, new)
