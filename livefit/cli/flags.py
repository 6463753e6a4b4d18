"""Flags that several commands share, and that also come from the environment."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import platformdirs

from livefit.core.inputs import durations
from livefit.wire import calls

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def flag(name: str, *more: str, **settings: Any) -> Callable[[Any], Any]:
    """--max-memory is also LIVEFIT_MAX_MEMORY."""
    variable = "LIVEFIT_" + name.removeprefix("--").replace("-", "_").upper()
    settings.setdefault("show_default", True)
    return click.option(name, *more, envvar=variable, show_envvar=True, **settings)


def checked(parse: Callable[[str], Any]) -> Callable[[Any, Any, Any], Any]:
    """A callback for a flag, from a function that raises ValueError."""

    def callback(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    return callback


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
