"""The flags of a server and of its clients, which also come from the environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import platformdirs

import livefit
from livefit.cli.arguments import checked, group
from livefit.core.inputs import durations
from livefit.wire import calls

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def flag(name: str, *more: str, **settings: Any) -> Callable[[Any], Any]:
    """--max-memory is also LIVEFIT_MAX_MEMORY."""
    variable = "LIVEFIT_" + name.partition("/")[0].removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", True)
    return click.option(name, *more, envvar=variable, show_envvar=True, **settings)


as_address = checked(calls.split_address)
as_seconds = checked(lambda text: durations.parse(text, "it").total_seconds())

data = flag(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default=lambda: platformdirs.user_data_dir("livefit"),
    show_default="your data folder",
    metavar="DIR",
    help="Where the server keeps its streams.",
)

connection = group(
    "server",
    ("server", "token", "tls", "ca", "cert", "key", "timeout"),
    flag("--server", default=calls.DEFAULT_ADDRESS, callback=as_address, metavar="HOST:PORT"),
    flag("--token", help="For a server that has tokens. The variable keeps it out of `ps`."),
    flag("--tls/--no-tls", default=None, help="By default on with a token for another machine."),
    flag("--ca", type=FILE, help="Check the server by this CA, in PEM."),
    flag("--cert", type=FILE, help="A client certificate, in PEM."),
    flag("--key", type=FILE, help="Its private key."),
    flag("--timeout", default=10.0, metavar="SECONDS", help="How long the server may stay silent."),
)


def connect(settings: dict[str, Any]) -> livefit.Client:
    host, port = settings.pop("server")
    return livefit.connect(f"{host}:{port}", **settings)
