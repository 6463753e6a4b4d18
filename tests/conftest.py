import asyncio
import gc
import inspect
import os
import signal
import subprocess
import sys
import uuid

import matplotlib
import pytest
from hypothesis import HealthCheck, settings

import livefit
from livefit.cli.demo import running_server
from livefit.core.kernels import entries
from tests.faults import Server

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
matplotlib.use("agg")
# A kernel that turned compiled in the middle of a test would change its last digits.
entries.policy.patience = 0
# Nearly every test of these starts a server of its own, a broker, a browser or Spark.
WITH_SLOW_PARTS = ("agents", "engine", "mqtt", "spark", "web/test_page.py", "client/test_proxy.py")


def pytest_configure():
    # A shell starts background jobs with Ctrl-C ignored, and some tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_sessionstart(session):
    """Compile once, before the workers and their servers would each do so."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its idle threads spin, in each worker.
    if not (hasattr(session.config, "workerinput") or entries.IS_OFF):
        subprocess.run([sys.executable, "-m", "livefit", "compile"], check=True)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.removeprefix("tests/").startswith(WITH_SLOW_PARTS):
            item.add_marker("slow")


def pytest_collection_finish():
    gc.freeze()  # Else each full collection walks every library and every test.


class Awaited:
    """Gives an asyncio client or stream the blocking interface, so that one suite tests both."""

    def __init__(self, target, runner):
        self._target, self._runner = target, runner

    def __getattr__(self, name):
        member = getattr(self._target, name)
        if not callable(member):
            return member

        def call(*args, **kwargs):
            args = [arg._target if isinstance(arg, Awaited) else arg for arg in args]
            result = member(*args, **kwargs)
            if inspect.isasyncgen(result):
                return iter(lambda: self._runner.run(_next(result)), None)
            result = self._runner.run(result)
            is_handle = type(result).__module__.startswith("livefit.client")
            return Awaited(result, self._runner) if is_handle else result

        return call

    def __getitem__(self, key):
        return self.member(key)


async def _next(generator):
    return await anext(generator, None)


@pytest.fixture(scope="session")
def shared():
    with running_server() as running:
        yield running


@pytest.fixture(scope="session")
def address(shared):
    return shared.address


@pytest.fixture
def server(tmp_path):
    """A durable one for this test alone."""
    with Server(tmp_path / "data") as server:
        yield server


@pytest.fixture
def name():
    return uuid.uuid4().hex


@pytest.fixture
def connect_as():
    """connect_as(flavour, address) gives a client with the blocking interface."""
    clients = []
    with asyncio.Runner() as runner:

        def connect(flavour, address, **arguments):
            if flavour == "sync":
                clients.append(livefit.connect(address, **arguments))
            else:
                client = runner.run(livefit.aio.connect(address, **arguments).__aenter__())
                clients.append(Awaited(client, runner))
            return clients[-1]

        yield connect
        for client in clients:
            client.close()


@pytest.fixture(params=["sync", "asyncio"])
def connect(request, connect_as):
    return lambda address, **arguments: connect_as(request.param, address, **arguments)


@pytest.fixture
def client(connect, address):
    return connect(address)


def _maker(request, connect_as, local, method):
    if request.param == "local":
        return local
    client = connect_as(request.param, request.getfixturevalue("address"))
    return lambda **options: getattr(client, method)(uuid.uuid4().hex, **options)


@pytest.fixture(params=["local", "sync", "asyncio"])
def make(request, connect_as):
    """make(**options) gives a `Regression`, or a new stream that must act as one."""
    return _maker(request, connect_as, livefit.Regression, "stream")


@pytest.fixture(params=["local", "sync", "asyncio"])
def make_fleet(request, connect_as):
    return _maker(request, connect_as, livefit.Fleet, "fleet")
