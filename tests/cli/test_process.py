"""How livefit behaves as a process: on other systems, under limits, and beside other libraries."""

import os
import re
import signal
import socket
import subprocess
import sys

import pytest

from livefit.engine.machine import available_memory
from tests.commands import python
from tests.web.test_http import fetch


def test_help_and_the_commands_without_a_server_need_nothing_of_unix(address, name, tmp_path):
    (table := tmp_path / "table.csv").write_text("x,y\n1,2\n2,4\n3,7\n")
    done = python(f"""
import os, signal, sys
sys.modules.update(dict.fromkeys(["fcntl", "resource"]))
import asyncio, concurrent.futures.thread, random  # These go by the real platform.
del os.sysconf, os.fork, os.register_at_fork, signal.SIGHUP
from livefit.cli import main
remote = ["--server", {address!r}]
for arguments in (
    ["--help"],
    *([command, "--help"] for command in main.list_commands(None)),
    ["fit", {str(table)!r}],
    ["push", {name!r}, {str(table)!r}, "-x", "x", "-y", "y", *remote],
    ["show", {name!r}, *remote],
):
    assert not main(arguments, standalone_mode=False), arguments
""")
    assert done.returncode == 0, done.stderr


V1 = "cgroup cgroup rw,cpu,memory", "memory.limit_in_bytes", "4:cpu,memory:"
V2 = "cgroup2 cgroup2 rw", "memory.max", "0::"


@pytest.mark.parametrize(("source", "file", "line"), [V1, V2], ids=["v1", "v2"])
@pytest.mark.parametrize(
    ("root", "group", "limits"),
    [
        ("/", "/system.slice/a.service", {"system.slice/a.service": 1000, "system.slice": "max"}),
        ("/", "/system.slice/a.service", {"system.slice/a.service": 2**63, "system.slice": 1000}),
        ("/", "/", {".": 1000, "another": 5}),
        ("/docker/1", "/docker/1", {".": 1000}),
        ("/docker/1", "/docker/1/inner", {".": 2000, "inner": 1000}),
    ],
)
def test_the_lowest_limit_of_a_cgroup_counts(tmp_path, source, file, line, root, group, limits):
    mount = tmp_path / "mount"
    (tmp_path / "cgroup").write_text(f"9:pids:/another\n{line}{group}\n")
    (tmp_path / "mountinfo").write_text(
        f"1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 {root} {mount} rw shared:4 - {source}\n"
    )
    for folder, limit in limits.items():
        (mount / folder).mkdir(parents=True, exist_ok=True)
        (mount / folder / file).write_text(f"{limit}\n")
    assert available_memory(tmp_path) == 1000


def test_without_cgroups_the_machines_memory_counts(tmp_path):
    assert available_memory(tmp_path) == os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def test_a_terminated_demo_takes_its_server_and_its_data_along(tmp_path):
    command = [sys.executable, "-m", "livefit", "demo"]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as demo:
        url = next(line for line in demo.stdout if "live page" in line)
        demo.send_signal(signal.SIGTERM)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(re.findall(r"\d+", url)[-1]))).close()
    assert not list(tmp_path.iterdir())


def test_serving_changes_no_setting_of_aiohttp_or_prometheus_client():
    done = python("""
import asyncio, logging, prometheus_client
from livefit.server.access import Tokens
from livefit.engine.limits import Limits
from livefit.server.service import Service
from livefit.web import front

async def main():
    service = Service(None, Limits(), Tokens(), 60)
    async with front.serving(service, "127.0.0.1", 0, None, []) as port:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"GET / HTTP/1.1\\r\\nAuthorization : a malformed secret\\r\\n\\r\\n")
        print((await reader.read()).split()[1].decode())

asyncio.run(main())
prometheus_client.Counter("theirs", "")
print(logging.getLogger("aiohttp").level, b"theirs_created" in prometheus_client.generate_latest())
""")
    assert (done.stdout, done.stderr) == ("400\n0 True\n", "")


def test_our_own_metrics_have_no_created_series(shared):
    with fetch(f"{shared.url}/metrics") as response:
        text = response.read()
    assert (b"livefit_rows_total" in text, b"_created" in text) == (True, False)
