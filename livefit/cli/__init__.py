"""The command line. Each command is imported only when it is needed, so that all start quickly."""

import importlib
import os
import sys
from collections import Counter
from typing import Any

import click

from livefit.core.display.text import printable
from livefit.errors import DeliveryError, ServerError, UnreachableError
from livefit.files.problems import ColumnError, FlagError

_HOMES = {"fit": "fit", "apply": "apply", "push": "push"}
_HOMES |= dict.fromkeys(("show", "watch", "streams", "delete"), "remote")
_HOMES |= dict.fromkeys(("forget", "alter", "rename"), "repair")
_HOMES |= {"serve": "serve", "mqtt": "mqtt", "backup": "backup", "demo": "demo"}
_HOMES |= {"check": "check", "compile": "compiling", "dataset": "dataset"}
_ONE_OF_EACH_FLAG = ("fit", "apply", "push", "show", "watch", "forget", "alter")
_EPILOG = """\b
Examples:
  livefit fit readings.csv -x time -y level --time-to 95
  livefit serve
  tail -f boiler.log | livefit push boiler -y 2
  livefit watch boiler

\b
Exit codes: 1 bad data, 2 bad arguments, 3 the server was not reached,
4 the server refused, 130 interrupted."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_HOMES)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        home = _HOMES.get(name)
        return getattr(importlib.import_module(f"livefit.cli.{home}"), name) if home else None

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        if command and name in _ONE_OF_EACH_FLAG:
            _refuse_repeated_flags(command, rest)
        return name, command, rest

    def invoke(self, ctx: click.Context) -> Any:
        try:
            result = super().invoke(ctx)
            sys.stdout.flush()
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:  # As after `| head`.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except (ServerError, ValueError, OSError, ImportError) as error:
            click.echo(f"Error: {printable(_message(error, ctx.invoked_subcommand))}", err=True)
            ctx.exit(_exit_code(error))
        return result


def _refuse_repeated_flags(command: click.Command, args: list[str]) -> None:
    """click would let a second -y replace the first without a word."""
    parser = command.make_parser(click.Context(command, resilient_parsing=True))
    for flag, count in Counter(parser.parse_args(args.copy())[2]).items():
        if count > 1 and isinstance(flag, click.Option) and not (flag.multiple or flag.is_flag):
            raise click.UsageError(f"{flag.opts[-1]} was given {count} times, and takes one value")


def _message(error: Exception, command: str | None) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    if isinstance(error, UnreachableError) and command != "mqtt":  # There it may be the broker.
        return f"{error}. `livefit serve` starts a server, and --server names another."
    return str(error)


def _exit_code(error: BaseException) -> int:
    if isinstance(error, DeliveryError) and error.__cause__:
        error = error.__cause__
        return 3 if isinstance(error, UnreachableError) else 4
    kinds = {UnreachableError: 3, ServerError: 4, ColumnError: 2, FlagError: 2}
    return next((code for kind, code in kinds.items() if isinstance(error, kind)), 1)


@click.group(
    cls=_Commands,
    epilog=_EPILOG,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="livefit")
def main() -> None:
    """Linear regression on data that never stops."""
