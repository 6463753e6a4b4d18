"""livefit mqtt"""

import contextlib
import logging
import signal
from datetime import tzinfo
from pathlib import Path
from typing import Any

import click

from livefit.cli import arguments, flags
from livefit.cli.flags import flag
from livefit.core.inputs import formula as formulas
from livefit.mqtt.topics import check
from livefit.wire import calls
lazy from livefit.mqtt import session
lazy from livefit.mqtt.bridge import Bridge
lazy from livefit.mqtt.connection import Broker
lazy from livefit.mqtt.counts import Counts
lazy from livefit.mqtt.payloads import CLOCK, Fields
lazy from livefit.mqtt.spool import Spool
lazy from livefit.mqtt.subscriber import Subscriber
lazy from livefit.mqtt.writer import Target, Writer

_EPILOG = """\b
Examples:
  livefit mqtt 'home/+/temperature' --window 1h
  livefit mqtt 'home/+/power' --formula "y ~ time + season(time, '1d', 3)"
  livefit mqtt 'tele/#' --broker mqtt.lan -y ENERGY.Power --at Time --timezone Europe/Berlin"""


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
    multiple=True,
    help="The response. Dots lead into nested objects and lists. Several each feed TOPIC/FIELD, "
    "and so by default does every number of a payload that has no `value` or `y`.",
)
@click.option(
    "--at",
    metavar="FIELD",
    help="The time, in ISO 8601 or since 1970. By default `at`, `time`, `timestamp` or `ts`, "
    "or else the arrival.",
)
@click.option("--ignore-time", is_flag=True, help="Date each reading by its arrival.")
@arguments.timezone
@click.option(
    "--id", "identifier", metavar="FIELD", help="What tells apart readings that have no time."
)
@click.option("--prefix", default="", help="Put before each topic to name its stream.")
@click.option("--fleet", help="Feed this fleet, with the topics as keys. It is faster for many.")
@arguments.one_of(
    "--backlog",
    ["spread", "drop"],
    "For readings without a time that the broker held.",
    default="spread",
)
@flag("--broker", default="127.0.0.1", metavar="HOST[:PORT]")
@flag("--broker-user")
@flag("--broker-password", help="The variable keeps it out of `ps`.")
@flag("--broker-tls", is_flag=True)
@flag("--broker-ca", type=flags.FILE, help="Use TLS, and check the broker by this CA.")
@flag(
    "--mqtt-version",
    type=click.Choice(["5", "3.1.1"]),
    help="By default 5, or 3.1.1 if the broker lacks that.",
)
@flag(
    "--client-id",
    help="Names the broker's session. By default it follows from what is read and where it goes.",
)
@flag(
    "--legacy-client-id",
    is_flag=True,
    help="Keep the session that the first release opened for this command.",
)
@flags.connection
@arguments.options
def mqtt(
    topics: tuple[str, ...],
    x: tuple[str, ...],
    y: tuple[str, ...],
    at: str | None,
    ignore_time: bool,
    timezone: tzinfo | None,
    identifier: str | None,
    prefix: str,
    fleet: str | None,
    backlog: str,
    broker: str,
    broker_user: str | None,
    broker_password: str | None,
    broker_tls: bool,
    broker_ca: Path | None,
    mqtt_version: str | None,
    client_id: str | None,
    legacy_client_id: bool,
    server: dict[str, Any],
    options: dict[str, Any],
) -> None:
    """Feed streams from MQTT topics, each named after its topic.

    A payload is a bare number, or JSON.
    """
    try:
        check(topics)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    if ignore_time and (at or timezone):
        raise click.UsageError("--ignore-time cannot go with --at or --timezone")
    if client_id and legacy_client_id:
        raise click.UsageError("give either --client-id or --legacy-client-id")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", level=logging.INFO)
    target = Target(prefix, fleet, arguments.chosen(options, bool(fleet)))
    if formula := options["formula"]:
        x, y = _fields_of(formula, x, y)
    responses = tuple(sorted(set(y))) if len(set(y)) > 1 else y[0] if y else Fields().y
    fields, counts = Fields(x, responses, at, identifier, timezone, bool(y), ignore_time), Counts()
    host, port = calls.split_address(broker, 8883 if broker_tls or broker_ca else 1883)
    # A default id changes with the topics, so only a chosen one can have had other filters.
    record = session.FilterRecord(host, port, client_id) if client_id else None
    if legacy_client_id:
        client_id = session.legacy_client_id(topics, server["server"], target)
    client_id = client_id or session.default_client_id(topics, server["server"], target, fields)
    spool = Spool(session.spool_path(host, port, client_id, fields))
    login = broker_user, broker_password, broker_tls, broker_ca
    settings = Broker(host.strip("[]"), port, client_id, *login, mqtt_version)
    with flags.connect(server) as client, contextlib.suppress(KeyboardInterrupt):
        writer = Writer(client, target, fields, counts)
        with contextlib.closing(Subscriber(settings, topics, record)) as subscriber:
            try:
                Bridge(subscriber, writer, fields, counts, spool, backlog == "spread").run()
            except Exception:
                click.echo(f"Stopped after {counts}. The rest stay with the broker.", err=True)
                raise
    click.echo(f"Stopped after {counts}.", err=True)


def _fields_of(
    formula: str, x: tuple[str, ...], y: tuple[str, ...]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """In a formula `y` is whatever a payload gives, and `time` its time. Other names are fields."""
    parsed = formulas.parse(formula)
    response = parsed.response.first.column
    if x or (y and response != "y"):
        raise click.UsageError(
            "--formula takes the place of -x, and of -y unless it starts with 'y ~'"
        )
    # One message with a level too many would be refused for ever, and hold up all the others.
    if any(variable.is_factor for term in parsed.terms for variable in term):
        raise click.UsageError("the bridge takes no categories: leave factor() out of --formula")
    x = tuple(name for name in formulas.predictors_of(formula) if name != CLOCK)
    return x, y if response == "y" else (response,)
