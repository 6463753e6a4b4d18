"""`serve --config`, its rules, and choosing members by their tags."""

import json
import re
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

import livefit
from livefit.cli import main
from livefit.cli.demo import running_server
from tests.agents.test_line_protocol import T, write
from tests.commands import livefit_command
from tests.exact import assert_exact, close
from tests.reference import require_program
from tests.web.test_http import DEPLOY, call, fetch

CONFIG = """
max-predictors = 3
metrics = ["pump.*"]

[[rule]]
match = "disk"
where = { fstype = "tmp*" }
drop = true

[[rule]]
match = ["disk.used", "room/temp"]
ceiling = 95
window = "1d"

[[rule]]
match = "pump"
y = "pressure"
where = { id = "1" }

[[rule]]
match = ["pump", "rig"]
x = ["flow", "speed"]
y = "pressure"

[[rule]]
match = ["pump", "rig", "room/rssi"]
drop = true
"""


@pytest.fixture(scope="module")
def ruled(tmp_path_factory):
    (file := tmp_path_factory.mktemp("config") / "livefit.toml").write_text(CONFIG, "utf-8-sig")
    with running_server("--config", file) as running, livefit.connect(running.address) as client:
        for i in range(8):
            kinds = {"a": "ext4", "ab": "ext4", "c": "xfs", "d": "tmpfs"}.items()
            text = (
                f"disk,host={h},fstype={k},le=1 used={i * len(k) + i % 2},free=1 {T + i}"
                for h, k in kinds
            )
            write(running.url, "\n".join(text))
        yield running, client


def test_a_first_write_creates_what_the_rules_say(ruled):
    (_, _, url), client = ruled
    call(f"{url}/v1/streams/room/rows", "POST", {"temp": 20, "rssi": -70, "hum": 40})
    assert client.streams("room") == ["room/hum", "room/temp"]
    assert [
        client.get(name)._model.options.ceiling
        for name in ("room/temp", "room/hum", "disk.used", "disk.free")
    ] == [95, None, 95, None]
    assert client.fleet("disk.used").table().n.tolist() == [8] * 3
    client.delete("room/temp")
    for _ in range(2):  # A caller's own options come first.
        options = client.stream("room/temp", half_life="1h")._model.options
        assert (options.ceiling, options.window, bool(options.half_life)) == (95, None, True)
    with pytest.raises(livefit.LimitError, match="at most 3 predictors"):
        client.stream("wide", x_names=list("abcd"))


def test_fields_as_x_and_y(ruled):
    (_, _, url), client = ruled
    rows = np.random.default_rng(1).normal(size=(9, 3)).tolist()
    for i, (flow, speed, pressure) in enumerate(rows):
        write(
            url,
            f"pump,id=1 speed={speed},pressure={pressure},flow={flow} {T + i}\n"
            "pump,id=2 pressure=1",
        )
        call(
            f"{url}/v1/streams/rig/rows",
            "POST",
            {"pressure": pressure, "flow": flow, "speed": speed},
        )
    assert client.streams("pump") + client.streams("rig") == [
        "pump.pressure/id=1",
        "pump.pressure/id=2",
        "rig/pressure",
    ]
    for name in ("pump.pressure/id=1", "rig/pressure"):
        assert_exact(fit := client.get(name).fit(), np.array(rows)[:, :2], np.array(rows)[:, 2])
        assert fit.x_names == ("flow", "speed")
    assert client.get("pump.pressure/id=2").fit().skipped == {"missing": 9}


def test_members_are_chosen_by_their_tags_everywhere(ruled, connect):
    (_, address, url), _ = ruled
    client, keys = connect(address), [f"fstype=ext4,host={host},le=1" for host in ("a", "ab")]
    remote = client.fleet("disk.used")
    for fleet in (remote, livefit.Fleet.from_bytes(remote.to_bytes())):
        assert list(fleet.table(where={"host": "a*"}).key) == keys
        assert list(fleet.table(where=["fstype=ext4", "host=a"]).key) == keys[:1]
        assert len(fleet.table(where="host=nobody").key) == 0
        assert fleet.compare(where="fstype=ext4").slope == close(4 + 1 / 21)
        with pytest.raises(ValueError, match="host=db1"):
            fleet.table(where="host")
    names = [f"disk.{field}/{keys[0]}" for field in ("free", "used")]
    assert client.streams(where={"host": "a"}) == names
    assert [s["name"] for s in call(f"{url}/v1/streams?where=host=a")["streams"]] == names
    page = call(f"{url}/v1/fleets/disk.used/table?where=fstype=ext4&pageSize=1")
    assert (page["keys"], bool(page["nextPageToken"])) == (keys[:1], True)
    assert [s["name"] for s in call(f"{url}/page/streams?search=used+host=a")["streams"]] == names[
        1:
    ]


def test_tags_on_the_command_line_and_in_metrics(ruled):
    (_, address, url), _ = ruled
    done = livefit_command("show", "disk.used", "--where", "host=c", "--json", "--server", address)
    assert [each["key"] for each in json.loads(done.stdout)["members"]] == [
        "fstype=xfs,host=c,le=1"
    ]
    assert (
        len(
            livefit_command("streams", "--where", "host=c", "--server", address).stdout.splitlines()
        )
        == 2
    )
    with fetch(f"{url}/metrics") as response:
        text = response.read().decode()
    assert re.search(
        r'^livefit_stream_threshold\{fstype="xfs",host="c",'
        r'stream="disk.used/[^"]*",tag_le="1"\} 95',
        text,
        re.M,
    )
    require_program("promtool")
    subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)
    dashboard = json.loads((DEPLOY / "grafana.json").read_text())
    used = set(re.findall(r"livefit_\w+", json.dumps(dashboard["panels"])))
    assert used - set(re.findall(r"livefit_\w+", text)) <= {"livefit_refusals_total"}


@pytest.mark.parametrize(
    ("text", "line", "words"),
    [
        ('\nlisten = "a:b"', 2, "address must look like"),
        ("max_memry = 5", 1, "did you mean max_memory?"),
        ("memory = true\nmax-series = 0", 2, "not in the range"),
        ('tokens-file = "absent"', 1, "does not exist"),
        ('alertmanager = "localhost:9093"', 1, "http://localhost:9093"),
        ('[[rule]]\nmatch = "a"\nwindow = 5\n[[rule]]\nmatch = "b"\nwindow = "soon"', 6, "window"),
        ('[[rule]]\nmatch = "a"\n\nceilling = 5', 4, "did you mean ceiling?"),
        ('[[rule]]\nmatch = "a"\nhttp = "off"', 3, "move it above"),
        ("\n\n[[rule]]\nceiling = 5", 3, "match ="),
        ('\n[[rule]]\nmatch = "a"\nceiling = 5\nfloor = 9', 2, "floor must be below"),
        ('[[rule]]\nmatch = "a"\nwhere = {a = "b"}\nceiling = 5', 3, "members share"),
        ('\n[rule]\nmatch = "a"', 2, "[[rule]]"),
        ("\nmatch = disk", 2, "Invalid value"),
    ],
)
def test_a_mistake_names_its_line(tmp_path, text, line, words):
    (file := tmp_path / "livefit.toml").write_text(text)
    done = CliRunner().invoke(main, ["serve", "--config", str(file)])
    assert (done.exit_code, f"line {line}" in done.output, words in done.output) == (
        2,
        True,
        True,
    ), done.output


def test_the_command_line_overrules_the_file_and_paths_start_beside_it(tmp_path):
    (file := tmp_path / "livefit.toml").write_text(
        'data = "kept"\nlisten = "127.0.0.1:1"\nmemory = false'
    )
    command = sys.executable, "-m", "livefit", "serve", "--config", file, "--listen=127.0.0.1:0"
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        started = server.stdout.readline()
        server.terminate()
    assert (":1 " in started, str(tmp_path / "kept") in started) == (False, True)
