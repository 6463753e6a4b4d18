"""livefit serve"""

import asyncio
import ctypes
import ipaddress
import logging
import platform
import signal

import click

from livefit.wire import calls


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _keep_freed_memory() -> None:
    """glibc gives each large message's memory back and faults it in again, a third of bulk time."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 64 * 2**20)
        ctypes.CDLL(None).mallopt(mmap_threshold, 16 * 2**20)


@click.command()
@click.option(
    "--listen",
    default=calls.DEFAULT_ADDRESS,
    show_default=True,
    metavar="HOST:PORT",
    help="Where to serve gRPC. Port 0 takes any free one.",
)
@click.option(
    "--insecure",
    is_flag=True,
    help="Allow an address other than loopback. Anyone who reaches it can read, write and delete.",
)
def serve(listen: str, insecure: bool) -> None:
    """Run a server. Streams are held in memory until it stops."""
    try:
        host, port = calls.split_address(listen)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--listen") from None
    if not (insecure or _is_loopback(host)):
        raise click.UsageError(
            f"{host} would be open to other machines: add --insecure to allow it"
        )
    _keep_freed_memory()
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        asyncio.run(_serve(host, port))
    except OSError as error:
        message = f"cannot listen on {host}:{port}: {error.strerror}. Choose another with --listen."
        raise click.ClickException(message) from None


async def _serve(host: str, port: int) -> None:
    from livefit.server.grpc_front import serving
    from livefit.server.service import Service

    async with serving(Service(), host, port) as bound:
        loop, stop = asyncio.get_running_loop(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        click.echo(f"livefit is serving on {host}:{bound} (in memory)")
        await stop.wait()
