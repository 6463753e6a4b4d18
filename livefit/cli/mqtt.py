"""livefit mqtt"""

import contextlib
import hashlib
import logging
import signal
from pathlib import Path
from typing import Any

import click

from livefit.cli import arguments, flags
from livefit.cli.flags import flag
from livefit.errors import UnreachableError
from livefit.mqtt.topics import check
from livefit.wire import calls

_EPILOG = """\b
Examples:
  livefit mqtt 'home/+/temperature' --window 1h
  livefit mqtt 'tele/#' --broker mqtt.lan -y ENERGY.Power --at Time --fleet meters"""


@click.command(epilog=_EPILOG)
@click.argument("topics", nargs=-1, required=True, metavar="TOPIC...")
@click.option(
    "-x",
    metavar="FIELD",
    multiple=True,
    help="A predictor in a JSON payload. By default x is the time.",
)
@click.option(
    "-y",
    metavar="FIELD",
    default="value",
    show_default=True,
    help="The response. Dots lead into nested objects and lists.",
)
@click.option(
    "--at", metavar="FIELD", help="The time, in ISO 8601 or since 1970. By default the arrival."
)
@click.option(
    "--id", "identifier", metavar="FIELD", help="What tells apart readings that have no time."
)
@click.option("--prefix", default="", help="Put before each topic to name its stream.")
@click.option("--fleet", help="Feed this fleet, with the topics as keys. It is faster for many.")
@click.option(
    "--backlog",
    type=click.Choice(["spread", "drop"]),
    default="spread",
    show_default=True,
    help="For readings without a time that the broker held.",
)
@flag("--broker", default="127.0.0.1", metavar="HOST[:PORT]")
@flag("--broker-user")
@flag("--broker-password", help="The variable keeps it out of `ps`.")
@flag("--broker-tls", is_flag=True)
@flag("--broker-ca", type=flags.FILE, help="Use TLS, and check the broker by this CA.")
@flag(
    "--client-id",
    help="Names the broker's session. By default it follows from the topics and the server.",
)
@flags.connection
@arguments.options
def mqtt(
    topics: tuple[str, ...],
    x: tuple[str, ...],
    y: str,
    at: str | None,
    identifier: str | None,
    prefix: str,
    fleet: str | None,
    backlog: str,
    broker: str,
    broker_user: str | None,
    broker_password: str | None,
    broker_tls: bool,
    broker_ca: Path | None,
    client_id: str | None,
    server: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Feed streams from MQTT topics, each named after its topic.

    A payload is a bare number, or JSON. The broker must speak MQTT 5.
    """
    from livefit.mqtt.bridge import Bridge, Target
    from livefit.mqtt.payloads import Fields
    from livefit.mqtt.subscriber import Broker, Subscriber

    try:
        check(topics)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    target = Target(prefix, fleet, arguments.chosen(options, bool(fleet)), backlog == "spread")
    host, port = calls.split_address(broker, 8883 if broker_tls or broker_ca else 1883)
    purpose = repr([sorted(topics), server["server"], prefix, fleet]).encode()
    client_id = client_id or f"livefit{hashlib.blake2b(purpose, digest_size=8).hexdigest()}"
    login = Broker(
        host.strip("[]"), port, client_id, broker_user, broker_password, broker_tls, broker_ca
    )
    with flags.connect(server) as client:
        client._exchange([])  # A token that cannot write must not see messages thrown away.
        if fleet:
            client.fleet(fleet, **target.options or {})
        try:
            subscriber = Subscriber(login, topics)
        except OSError as error:
            raise UnreachableError(f"cannot reach the broker at {host}:{port}: {error}") from None
        bridge = Bridge(client, subscriber, Fields(x, y, at, identifier), target)
        with contextlib.closing(subscriber), contextlib.suppress(KeyboardInterrupt):
            bridge.run()
    click.echo(f"Stopped after {bridge.summary()}.", err=True)
