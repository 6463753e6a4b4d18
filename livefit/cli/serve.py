"""livefit serve"""

import dataclasses
import logging
import os
import re
import sys
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from livefit.cli import flags
from livefit.cli.flags import flag
from livefit.engine.limits import Limits
from livefit.errors import ServerError
from livefit.server.access import Tls, Tokens
from livefit.wire import calls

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


@click.command(
    epilog="\b\nExamples:\n  livefit serve\n  livefit serve --listen 0.0.0.0:7411 "
    "--tls-cert cert.pem --tls-key key.pem --tokens-file tokens"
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
    metavar="HOST:PORT|off",
    show_default=f"127.0.0.1:{calls.DEFAULT_HTTP_PORT}",
    help="Where to serve JSON, the live page and /metrics.",
)
@flag(
    "--metrics",
    multiple=True,
    metavar="PATTERN[=Y[:down]]",
    help="Streams to export, such as 'disks/*', and any threshold. Repeat it for more.",
)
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
@flag(
    "--producer-expiry",
    default="7d",
    callback=flags.as_seconds,
    metavar="TIME",
    help="Forget a producer that has been idle so long.",
)
@flag("--log-level", type=click.Choice(["info", "warning", "error"]), default="info")
@_limit_flags
def serve(
    listen: tuple[str, int],
    http: str | None,
    metrics: tuple[str, ...],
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
    from livefit.web.selection import Selection

    try:
        web = _http_address(http, listen[1])
        selected = list(map(Selection.parse, metrics))
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    for host, _ in filter(None, [listen, web]):
        if not (insecure or calls.is_loopback(host) or (tls and tokens)):
            raise click.UsageError(
                f"{host} would be open to other machines: give --tls-cert, --tls-key and "
                "--tokens-file, or add --insecure to let anyone who reaches it in"
            )
    if producer_expiry < 1:
        raise click.BadParameter("it must be a second or more", param_hint="--producer-expiry")
    folder = None if memory and _memory_wins() else data.absolute()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("livefit").setLevel(log_level.upper())

    import uvloop

    from livefit.cli.serving import Settings, run

    given = Limits(**{name: most for name, most in limits.items() if most is not None})
    settings = Settings(listen, folder, tls, tokens, given, producer_expiry, web, selected)
    try:
        uvloop.run(run(settings, click.echo))
    except ServerError as error:
        raise click.ClickException(str(error)) from None


def _http_address(given: str | None, grpc_port: int) -> tuple[str, int] | None:
    if given is None:  # Whoever lets one port be chosen means to run several servers.
        return "127.0.0.1", calls.DEFAULT_HTTP_PORT if grpc_port else 0
    return None if given == "off" else calls.split_address(given, calls.DEFAULT_HTTP_PORT)


def _memory_wins() -> bool:
    """Over --data. The command line overrules the environment."""
    memory, data = map(click.get_current_context().get_parameter_source, ("memory", "data"))
    if memory == data:
        raise click.UsageError("--memory and --data contradict each other: choose one")
    return data != ParameterSource.COMMANDLINE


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
