"""livefit backup"""

from pathlib import Path

import click

from livefit.cli import flags
from livefit.core.display.text import printable
from livefit.errors import ServerError


@click.command(epilog="Example: livefit backup /backups/monday --data /var/lib/livefit")
@click.argument("target", type=click.Path(file_okay=False, path_type=Path))
@flags.data
def backup(target: Path, data: Path) -> None:
    """Copy a server's data, as of one moment, into the new folder TARGET.

    Run it on the server's machine, at any time. To restore, serve the copy with --data.
    """
    from livefit.engine.journal import unloadable
    from livefit.engine.store import back_up
    from livefit.server.service import ROWS_CODEC

    try:
        back_up(data, target)
        errors = unloadable(target, ROWS_CODEC)
    except ServerError as error:
        raise click.ClickException(str(error)) from None
    for each in errors:
        click.echo(printable(str(each)), err=True)
    if errors:
        raise click.ClickException(f"{target} holds a copy, but not all of it can be loaded")
    click.echo(f"Copied {data} to {target}, and checked that every stream loads.")
