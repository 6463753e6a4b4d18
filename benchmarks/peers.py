"""Other servers, each started on loopback with its default settings and a temporary folder."""

import contextlib
import glob
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request

from tests.broker import free_port
from tests.reference import require


def program(name):
    path = os.pathsep.join([os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")])
    require(found := shutil.which(name, path=path), name)
    return found


@contextlib.contextmanager
def python(*arguments):
    """Yields its output."""
    command = [sys.executable, *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as started:
        try:
            yield started.stdout
        finally:
            started.kill()


@contextlib.contextmanager
def postgresql():
    """Yields the folder of its socket. Its user is "bench"."""
    control = program("pg_ctl")
    user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
    with tempfile.TemporaryDirectory() as folder:
        shutil.chown(folder, user or os.geteuid())

        def run(*arguments):
            command = [control, "-s", "-D", f"{folder}/data", *arguments]
            # Python's own `user=` forks, which crashes beside gRPC's threads.
            as_user = [program("runuser"), "-u", user, "--"] if user else []
            subprocess.run([*as_user, *command], check=True, cwd=folder)

        run("init", "-o", "-U bench -A trust")
        run("start", "-l", f"{folder}/log", "-o", f"-h '' -k {folder} -N 110")
        try:
            yield folder
        finally:
            run("stop", "-m", "immediate")


@contextlib.contextmanager
def influxdb():
    """Yields its URL. It has the database "bench"."""
    address = f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "REPORTING_DISABLED": "true",
            "BIND_ADDRESS": f"127.0.0.1:{free_port()}",
            "HTTP_BIND_ADDRESS": address,
            "HTTP_LOG_ENABLED": "false",
            **{f"{part}_DIR": f"{folder}/{part}" for part in ("META", "DATA", "DATA_WAL")},
        }
        env = {f"INFLUXDB_{name}": value for name, value in settings.items()}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        command = [program("influxd"), "-config", os.devnull]
        with subprocess.Popen(command, env=env | {"HOME": folder}, **quiet) as started:
            try:
                for _ in range(600):
                    with contextlib.suppress(OSError):
                        query = b"q=CREATE DATABASE bench"
                        urllib.request.urlopen(f"http://{address}/query", query).close()
                        break
                    time.sleep(0.1)
                else:
                    raise TimeoutError("InfluxDB did not start")
                yield f"http://{address}"
            finally:
                started.kill()
