"""livefit check"""

import sys
from collections import Counter
from collections.abc import Callable
from typing import Any

import click

from livefit.cli import flags
from livefit.core.display.text import printable
from livefit.errors import ServerError
from livefit.v1 import livefit_pb2 as pb

_OK, _WARNING, _CRITICAL, _UNKNOWN = range(4)
_STATES = "OK", "WARNING", "CRITICAL", "UNKNOWN"
_KINDS = {
    pb.ALERT_KIND_PAST: "past",
    pb.ALERT_KIND_DUE: "due",
    pb.ALERT_KIND_ALARMING: "alarming",
    pb.ALERT_KIND_SILENT: "silent",
}


class _Plugin(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            error.exit_code = _UNKNOWN  # type: ignore[misc]
            raise


def _time(name: str, default: str, help: str) -> Callable[[Any], Any]:
    return click.option(
        name,
        default=default,
        show_default=True,
        callback=flags.as_seconds,
        metavar="TIME",
        help=help,
    )


@click.command(
    cls=_Plugin,
    epilog="\b\nExit codes: 0 OK, 1 warning, 2 critical, 3 unknown.\n"
    "Example: livefit check disks/ --within 3d",
)
@click.argument("prefix", default="")
@_time("--within", "1d", "Warn of streams that reach their limit so soon.")
@_time("--critical", "1h", "So soon is critical, as is a stream that is past its limit.")
@_time("--silence", "1h", "Warn of streams that are silent so long, and for five usual pauses.")
@click.option("--quiet", is_flag=True, help="Print nothing if all is well, as cron would have it.")
@flags.connection
def check(
    prefix: str, within: float, critical: float, silence: float, quiet: bool, server: dict[str, Any]
) -> None:
    """Say which streams need attention, and exit as a Nagios plugin does.

    It looks at those that have a ceiling, a floor or alarms, and whose names start with PREFIX.
    """
    request = pb.ListAlertsRequest(prefix=prefix, within=max(within, critical), silence=silence)
    try:
        with flags.connect(server) as client:
            found: pb.ListAlertsResponse = client._call(request)
    except (ServerError, ValueError, OSError) as error:
        _end(_UNKNOWN, str(error))
    if not found.watched:
        _end(_UNKNOWN, "no such stream has a ceiling, a floor or alarms")

    def state_of(alert: pb.Alert) -> int:
        is_soon = alert.kind == pb.ALERT_KIND_DUE and alert.remaining <= critical
        return _CRITICAL if is_soon or alert.kind == pb.ALERT_KIND_PAST else _WARNING

    if quiet and not found.alerts:
        return
    counts = Counter(_KINDS[alert.kind] for alert in found.alerts)
    summary = ", ".join(f"{count} {kind}" for kind, count in counts.items()) or "none due"
    data = " ".join(f"{kind}={counts[kind]}" for kind in _KINDS.values())
    details = [f"{alert.stream} {alert.text}" for alert in found.alerts]
    state = max(map(state_of, found.alerts), default=_OK)
    _end(state, f"{found.watched} watched, {summary}", f" | {data}", details)


def _end(state: int, summary: str, data: str = "", details: list[str] | None = None) -> None:
    """Nagios reads all that follows a bar as figures."""
    first, *rest = (printable(line).replace("|", "¦") for line in [summary, *(details or ())])
    click.echo("\n".join([f"LIVEFIT {_STATES[state]} - {first}{data}", *rest]))
    sys.exit(state)
