"""livefit backup"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from livefit.cli import flags
from livefit.core.display.text import printable
from livefit.errors import ServerError
from livefit.v1 import livefit_pb2 as pb
lazy from livefit.engine.journal import unloadable
lazy from livefit.engine.store import back_up, write_copy
lazy from livefit.server.service import ROWS_CODEC


@click.command(
    epilog="\b\nExamples:\n  livefit backup /backups/monday --data /var/lib/livefit\n"
    "  livefit backup /backups/monday --server livefit.lan:7411"
)
@click.argument("target", type=click.Path(file_okay=False, path_type=Path))
@flags.data
@flags.connection
def backup(target: Path, data: Path, server: dict[str, Any]) -> None:
    """Copy a server's data, as of one moment, into the new folder TARGET.

    It reads the server's folder or, with --server and an admin token, asks the server from any
    machine. To restore, serve the copy with --data.
    """
    is_remote, source = _is_remote(), "{}:{}".format(*server["server"])
    if is_remote:
        with flags.connect(server) as client:
            answers = client._client._connection.transport.answers_to(pb.DownloadBackupRequest())
            write_copy((each.piece for each in answers), target)
    try:
        if not is_remote:
            back_up(data, target)
        errors = unloadable(target, ROWS_CODEC)
    except ServerError as error:
        raise click.ClickException(str(error)) from None
    for each in errors:
        click.echo(printable(str(each)), err=True)
    if errors:
        raise click.ClickException(f"{target} holds a copy, but not all of it can be loaded")
    click.echo(
        f"Copied {source if is_remote else data} to {target}, and checked that every stream loads."
    )


def _is_remote() -> bool:
    """Only the command line says so, since a variable that names a server is often set."""
    server, data = map(click.get_current_context().get_parameter_source, ("server", "data"))
    if server == data == ParameterSource.COMMANDLINE:
        raise click.UsageError("give either --server or --data")
    return server == ParameterSource.COMMANDLINE
