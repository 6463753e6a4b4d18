"""Other processes, and bare gRPC."""

import contextlib
import os
import subprocess
import sys

import grpc
import pytest

from livefit.v1.livefit_pb2_grpc import RegressionServiceStub


def python(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=90)


def livefit_command(*arguments, stdin=None, **variables):
    command = [sys.executable, "-m", "livefit", *map(str, arguments)]
    environment = os.environ | variables
    return subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=180, env=environment
    )


def channel_to(address):
    return grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])


@contextlib.contextmanager
def stub_of(address):
    with channel_to(address) as channel:
        yield RegressionServiceStub(channel)


@contextlib.contextmanager
def refused(code, message=""):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    assert (caught.value.code().name, message in caught.value.details()) == (code, True)
