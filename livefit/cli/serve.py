"""livefit serve"""

import dataclasses
import logging
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import click
from click.core import ParameterSource
lazy import uvloop

from livefit.cli import config, flags
from livefit.cli.arguments import checked
from livefit.cli.flags import flag
from livefit.core.inputs import durations
from livefit.engine.limits import Limits
from livefit.engine.rules import Rule
from livefit.errors import ServerError
from livefit.server.access import Tls, Tokens
from livefit.web.selection import Selection
from livefit.wire import calls
lazy from livefit.cli.serving import Settings, run
lazy from livefit.engine.alerts import Thresholds

_TOKENS = "LIVEFIT_TOKENS"


def _limit_flags(command: Any) -> Any:
    for field in reversed(dataclasses.fields(Limits)):
        measured = field.default is dataclasses.MISSING  # Help must not measure the machine.
        command = flag(
            f"--{field.name.replace('_', '-')}",
            type=click.IntRange(*field.metadata["range"]),
            default=None if measured else field.default,
            show_default="half of what this process may use" if measured else True,
            metavar="N",
            help=f"The most {field.metadata['what']}.",
        )(command)
    return command


def _time(name: str, default: str, help: str) -> Callable[[Any], Any]:
    return flag(
        name, default=default, callback=checked(_a_second_or_more), metavar="TIME", help=help
    )


def _a_second_or_more(text: str) -> float:
    if (seconds := durations.parse(text, "it").total_seconds()) < 1:
        raise ValueError("it must be a second or more")
    return seconds


def _base_url(text: str) -> str:
    if (parts := urlsplit(text)).scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("it must look like http://localhost:9093")
    return text.rstrip("/")


def _http_address(text: str) -> tuple[str, int] | str:
    return text if text == "off" else calls.split_address(text, calls.DEFAULT_HTTP_PORT)


@click.command(
    epilog="\b\nExamples:\n  livefit serve\n  livefit serve --listen 0.0.0.0:7411 "
    "--tls-cert cert.pem --tls-key key.pem --tokens-file tokens"
)
@flag(
    "--config",
    type=flags.FILE,
    is_eager=True,
    callback=config.load,
    help="A TOML file with any of these flags, and with rules for new streams.",
)
@flag(
    "--listen",
    default=calls.DEFAULT_ADDRESS,
    callback=flags.as_address,
    metavar="HOST:PORT",
    help="Where to serve gRPC. Port 0 takes any free one.",
)
@flag(
    "--http",
    callback=checked(_http_address),
    metavar="HOST:PORT|off",
    show_default=f"127.0.0.1:{calls.DEFAULT_HTTP_PORT}",
    help="Where to serve JSON, the live page and /metrics.",
)
@flag(
    "--metrics",
    multiple=True,
    callback=checked(Selection.parse),
    metavar="PATTERN[=Y[:down]]",
    help="Streams to export, such as 'disks/*', and any threshold. Repeat it for more.",
)
@flag("--alertmanager", metavar="URL", callback=checked(_base_url), help="Send the alerts there.")
@_time("--alert-within", "1d", "A stream is due if it reaches its limit so soon.")
@_time("--alert-silence", "1h", "It is silent after so long, or five usual pauses if that is more.")
@_time("--alert-every", "15s", "The pause between looks at the watched streams.")
@flags.data
@flag("--memory", is_flag=True, help="Keep nothing on disk: the streams end with the process.")
@flag("--tls-cert", type=flags.FILE, help="The server's certificate and its chain, in PEM.")
@flag("--tls-key", type=flags.FILE, help="Its private key, in PEM.")
@flag("--tls-client-ca", type=flags.FILE, help="Demand a client certificate that this CA signed.")
@flag(
    "--tokens-file",
    type=flags.FILE,
    help=f"A line 'TOKEN read|write|admin [PREFIX]' for each token. "
    f"{_TOKENS} holds more, with ';' between.",
)
@flag(
    "--insecure", is_flag=True, help="Allow an address other than loopback without TLS and tokens."
)
@_time("--producer-expiry", "7d", "Forget a producer that has been idle so long.")
@flag("--log-level", type=click.Choice(["info", "warning", "error"]), default="info")
@_limit_flags
def serve(
    config: list[Rule],
    listen: tuple[str, int],
    http: Any,
    metrics: list[Selection] | None,
    alertmanager: str | None,
    alert_within: float,
    alert_silence: float,
    alert_every: float,
    data: Path,
    memory: bool,
    tls_cert: Path | None,
    tls_key: Path | None,
    tls_client_ca: Path | None,
    tokens_file: Path | None,
    insecure: bool,
    producer_expiry: float,
    log_level: str,
    **limits: int | None,
) -> None:
    """Run a server. What it acknowledges is on disk."""
    if sys.platform == "win32":
        raise click.ClickException("the server runs on Linux and macOS; on Windows, use WSL")
    tls, tokens = _tls(tls_cert, tls_key, tls_client_ca), _tokens(tokens_file)
    # Whoever lets one port be chosen means to run several servers.
    web = (
        None
        if http == "off"
        else http or ("127.0.0.1", calls.DEFAULT_HTTP_PORT if listen[1] else 0)
    )
    for host, _ in filter(None, [listen, web]):
        if not (insecure or calls.is_loopback(host) or (tls and tokens)):
            raise click.UsageError(
                f"{host} would be open to other machines: give --tls-cert, --tls-key and "
                "--tokens-file, or add --insecure to let anyone who reaches it in"
            )
    folder = None if memory and _memory_wins() else data.absolute()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("livefit").setLevel(log_level.upper())

    given = Limits(**{name: most for name, most in limits.items() if most is not None})
    thresholds = Thresholds(alert_within, alert_silence)
    alerting = (alertmanager, thresholds, alert_every) if alertmanager else None
    settings = Settings(
        listen, folder, tls, tokens, given, producer_expiry, web, metrics or [], config, alerting
    )
    try:
        uvloop.run(run(settings, click.echo))
    except ServerError as error:
        raise click.ClickException(str(error)) from None


def _memory_wins() -> bool:
    """Over --data. The command line overrules the environment, and that the file."""
    memory, data = map(click.get_current_context().get_parameter_source, ("memory", "data"))
    if memory == data:
        raise click.UsageError("--memory and --data contradict each other: choose one")
    order = ParameterSource.COMMANDLINE, ParameterSource.ENVIRONMENT, ParameterSource.DEFAULT_MAP
    return data not in order or order.index(memory) < order.index(data)


def _tls(certificate: Path | None, key: Path | None, client_ca: Path | None) -> Tls | None:
    if not (certificate or key or client_ca):
        return None
    if not (certificate and key):
        raise click.UsageError("TLS needs both --tls-cert and --tls-key")
    tls = Tls(certificate, key, client_ca)
    try:
        tls.context()
    except OSError as error:
        raise click.UsageError(
            f"the TLS files must be PEM, with an unencrypted key that fits the certificate: {error}"
        ) from None
    return tls


def _tokens(file: Path | None) -> Tokens:
    tokens = Tokens()
    try:
        if file:
            tokens.read(file.read_text("utf-8-sig", "replace").splitlines(), str(file))
        if _TOKENS in os.environ:
            tokens.read(re.split("[;\n]", os.environ[_TOKENS]), _TOKENS)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    return tokens
