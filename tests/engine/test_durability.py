"""What a server acknowledged is still there after anything."""

import hashlib
import shutil
import sqlite3
import threading
import time
import urllib.request
from contextlib import closing

import numpy as np
import pytest

import livefit
from livefit.cli.demo import running_server
from livefit.engine.store import Kind, Record, Store, back_up
from livefit.errors import DamagedError
from tests import faults
from tests.commands import livefit_command
from tests.exact import assert_exact
from tests.faults import Server
from tests.formats import DATA

KINDS = {
    "plain": {},
    "curve": {"degree": 2, "y_transform": "cbrt"},
    "window": {"window": 50},
    "recent": {"window": "1h"},
    "fading": {"half_life": "10m"},
    "watched": {"restart_after": 3},
}


def everything(client):
    streams = {name: client.stream(name) for name in client.streams() if "/" not in name}
    handles = streams | {name: client.fleet(name) for name in client.fleets()}
    return {name: handle.to_bytes() for name, handle in handles.items()}


def fill(client, rounds):
    random = np.random.default_rng(rounds)
    for name, options in KINDS.items():
        stream, fleet = client.stream(name, **options), client.fleet(f"{name}s", **options)
        for n in random.choice([1, 3, 40, 3000], rounds, p=[0.5, 0.3, 0.15, 0.05]):
            x, y = random.normal(size=(2, n))
            stream.extend(x, y, at=time.time())
            fleet.extend(random.integers(0, 4, n), x, y, at=time.time())
            client.flush()


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_every_kind_of_stream_and_write_survives(server, end):
    with livefit.connect(server.address, timeout=60) as client:
        fill(client, 60)
        client.stream("plain").merge(client.stream("plain"))
        client.fleet("recents").merge(client.fleet("recents"))
        client.stream("window").reset()
        client.stream("window").add(1, 2)
        client.fleet("plains")[1].reset()
        client.fleet("curves").remove(2)
        client.stream("fadings/new")
        client.stream("empty", intercept=False)
        client.stream("doomed").add(1, 2)
        client.delete("doomed")
        before, names = everything(client), client.streams()
        getattr(server, end)()
        server.start()
        assert (client.streams(), everything(client)) == (names, before)


def test_a_row_dated_too_far_ahead_stays_skipped_in_a_replay(server):
    with livefit.connect(server.address) as client:
        stream = client.stream("s", window="1h", max_lead=0)
        stream.add(1, 2, at=time.time() + 1)
        assert stream.fit().skipped == {"future": 1}
        time.sleep(1)
        server.crash()
        assert stream.fit().skipped == {"future": 1}


@pytest.mark.parametrize(("run", "times"), [("killing", 5), ("cutting", 25), ("filling", 12)])
def test_six_writers_lose_nothing_and_double_nothing(tmp_path, run, times):
    sent, miscounted, error = getattr(faults, run)(tmp_path, times)
    assert (sent > 10_000, miscounted, error < 1e-9) == (True, 0, True)


def disk_used(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def test_the_disk_follows_the_state(server):
    x = np.arange(300_000.0)
    with livefit.connect(server.address) as client:
        small, large = client.stream("small"), client.stream("large", window=len(x))
        for _ in range(1500):
            small.extend(x[:500], x[:500])  # 12 MB in all.
            small.flush()
        for _ in range(12):
            large.extend(x, x)
        state = len(large.to_bytes())
        assert disk_used(server.folder) < 5 * state
        server.crash()
        assert (len(large.to_bytes()), small.fit().n) == (state, 750_000)
        client.delete("large")
    server.stop()
    assert disk_used(server.folder) < 1_500_000


def test_a_full_disk(server, connect):
    writer, reader = connect(server.address, timeout=0.7), connect(server.address)
    stream, other = writer.stream("s"), writer.stream("other")
    stream.extend([1, 2], [1, 2])
    stream.flush()
    server.limit_files(0)
    stream.extend([3, 4, 5], [3, 4, 5])
    with pytest.raises(livefit.DeliveryError, match="disk, which may be full") as caught:
        stream.flush()
    assert (caught.value.rows, caught.value.queued) == (3, 3)
    for change in (
        reader.stream("s").reset,
        lambda: reader.delete("s"),
        lambda: reader.stream("t"),
    ):
        with pytest.raises(livefit.StorageError):
            change()
    assert (reader.stream("s").fit().n, other.fit().n) == (2, 0)
    assert reader.streams() == ["other", "s"]
    server.limit_files()
    assert next(fit for fit in reader.stream("s").watch(0) if fit.n > 2).n == 5
    stream.flush()
    server.crash()
    assert reader.stream("s").fit().n == 5


def test_nobody_sees_a_write_that_is_not_committed(server):
    with livefit.connect(server.address, 1) as writer, livefit.connect(server.address) as reader:
        stream, seen = writer.stream("s"), reader.stream("s")
        stream.add(0, 0)
        stream.flush()
        server.limit_files(0)
        stream.extend(np.zeros(5000), np.zeros(5000))
        assert {seen.fit().n for _ in range(1000)} == {1}
        server.limit_files()
        time.sleep(1)


def test_commits_are_synced(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.commit([], [1])
        settings = [f"PRAGMA {name}" for name in ("synchronous", "journal_mode")]
        assert [store._writer.execute(each).fetchone()[0] for each in settings] == [2, "wal"]


def fingerprints(folder):
    paths = (folder / name for name in ("livefit.db", "livefit.db-wal"))
    return [hashlib.sha256(path.read_bytes() if path.exists() else b"").digest() for path in paths]


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"LVFT\x02") + 200] ^= 1
    path.write_bytes(data)


def raise_the_version(path):
    with closing(sqlite3.connect(path)) as connection:
        connection.execute("PRAGMA user_version = 99")


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("data")) as server, livefit.connect(server.address) as c:
        c.stream("s").extend(range(2000), range(2000))
    return server.folder


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (flip_a_bit, "is damaged, and was left as it is: the checksum"),
        (lambda path: path.write_bytes(path.read_bytes()[:20_000]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
        (lambda path: path.write_bytes(b"a letter" * 999), "is damaged"),
        (raise_the_version, "has format 99, and this livefit reads up to 2"),
    ],
)
def test_a_bad_store_is_refused_and_left_alone(stored, tmp_path, harm, message):
    folder = shutil.copytree(stored, tmp_path / "data")
    harm(folder / "livefit.db")
    before = fingerprints(folder)
    for command in (["serve", "--listen=127.0.0.1:0"], ["backup", tmp_path / "copy"]):
        done = livefit_command(*command, "--data", folder)
        assert (done.returncode, message in done.stderr, "Traceback" in done.stderr) == (
            1,
            True,
            False,
        )
    assert (fingerprints(folder), list(tmp_path.glob("copy/*"))) == (before, [])


@pytest.fixture
def crashed(tmp_path):
    """The files of a store as a crash leaves them, with 50 commits in its log."""
    with closing(Store(tmp_path / "live")) as store:
        for i in range(50):
            store.commit([Record(i, Kind.LOG, "s", b"row")], [])
        return shutil.copytree(tmp_path / "live", tmp_path / "data")


def flipping(place):
    def flip(path):
        data = bytearray(path.read_bytes())
        data[place] ^= 1
        path.write_bytes(data)

    return flip


@pytest.mark.parametrize(
    "harm",
    [
        *map(flipping, (0, 17, 33, 41, 50, 100_000, -1)),
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.unlink(),
    ],
)
def test_a_damaged_log_is_refused_until_the_loss_is_accepted(crashed, tmp_path, harm):
    harm(crashed / "livefit.db-wal")
    for attempt in (Store, lambda folder: back_up(folder, tmp_path / "copy"), Store):
        with pytest.raises(DamagedError, match=r"delete .*livefit\.db-shm"):
            attempt(crashed)
    (crashed / "livefit.db-shm").unlink()
    with closing(Store(crashed)) as store:
        assert len(list(store.scan())) < 50


@pytest.mark.parametrize("commits", [0, 5, 1500])  # So many that the log starts over.
def test_a_power_cut_is_not_taken_for_damage(crashed, tmp_path, commits):
    old_index = (crashed / "livefit.db-shm").read_bytes()
    with closing(Store(crashed)) as store:
        for i in range(commits):
            store.commit([Record(50 + i, Kind.LOG, "s", b"row")], [])
        folder = shutil.copytree(crashed, tmp_path / "cut")
    (folder / "livefit.db-shm").write_bytes(old_index)
    with (folder / "livefit.db-wal").open("ab") as log:
        log.write(b"half a commit" * 99)
    with closing(Store(folder)) as store:
        assert len(list(store.scan())) == 50 + commits


def test_a_second_server_on_a_folder_is_refused(server):
    done = livefit_command("serve", "--listen=127.0.0.1:0", LIVEFIT_DATA=str(server.folder))
    assert (done.returncode, "another livefit server" in done.stderr) == (1, True)


def test_the_default_folder_is_the_users_and_private(tmp_path):
    environment = {"HOME": str(tmp_path), "LIVEFIT_MEMORY": "1"}
    with running_server("--data", tmp_path / "given", env=environment):
        assert (tmp_path / "given").stat().st_mode & 0o077 == 0
    done = livefit_command("backup", tmp_path / "copy", XDG_DATA_HOME=str(tmp_path))
    assert f"no store in {tmp_path / 'livefit'}" in done.stderr


def test_a_backup_under_load_restores(server, tmp_path):
    copy, stop = tmp_path / "copy", threading.Event()

    def write():
        while not stop.is_set():
            start = stream.position()
            stream.extend(range(start, start + 50), range(start, start + 50))

    with livefit.connect(server.address) as client:
        stream = client.stream("s", producer="job")
        writer = threading.Thread(target=write)
        writer.start()
        done = livefit_command("backup", copy, "--data", server.folder)
        stop.set()
        writer.join()
    assert done.returncode == 0
    assert "already holds" in livefit_command("backup", copy, "--data", server.folder).stderr
    with Server(copy) as restored, livefit.connect(restored.address) as client:
        stream = client.stream("s", producer="job")
        fit = stream.fit()
        assert (fit.n > 0, stream.position()) == (True, fit.n)
        assert fit.mean_x == pytest.approx((fit.n - 1) / 2)


def test_a_backup_from_another_machine(tmp_path):
    tokens = {"admin": "a" * 16, "write": "w" * 16, "admin s": "p" * 16}
    (file := tmp_path / "tokens").write_text("\n".join(f"{t} {s}" for s, t in tokens.items()))
    with Server(tmp_path / "data", "--tokens-file", file) as server:
        with livefit.connect(server.address, token=tokens["write"]) as client:
            client.stream("s", window=10**6).extend(np.arange(1e5), np.arange(1e5) % 7)
        codes = [
            livefit_command("backup", tmp_path / "copy", "--server", server.address, "--token", t)
            for t in (*list(tokens.values())[::-1], tokens["admin"])
        ]
        assert [each.returncode for each in codes] == [4, 4, 0, 4]
        assert not list(server.folder.glob("backup*"))
    with Server(tmp_path / "copy") as restored, livefit.connect(restored.address) as client:
        assert client.stream("s").fit().mean_y == pytest.approx(299_995 / 1e5)


def test_a_store_with_sums_and_counts_that_overflowed_opens(tmp_path):
    shutil.copy(DATA / "format-1/overflowed.db", tmp_path / "livefit.db")
    with Server(tmp_path) as server, livefit.connect(server.address, timeout=120) as client:
        for fleet in "fg":
            assert_exact(client.fleet(fleet)["good"].fit(), [1, 2, 3, 4], [2, 4, 5, 9])
        assert client.counts()["many"] == client.stream("g/many").fit().n == 2**54
        assert client.stream("f/wild").fit().status == "overflow"
        client.stream("f/wild").reset()
        assert client.fleet("f").table().n.tolist() == [4, 0]


def test_a_stream_that_cannot_be_loaded_harms_no_other_and_can_be_deleted(tmp_path):
    with Server(tmp_path / "data", "--metrics=*") as server:
        with livefit.connect(server.address, timeout=120) as client:
            client.fleet("bad").add("a", 1, 2)
            for name in ("bad one", "good"):
                client.stream(name).add(1, 2)
        server.stop()
        with closing(Store(server.folder)) as store:
            parts = [r for r in store.scan() if r.kind == Kind.PART and r.stream != "good"]
            store.commit([part._replace(data=b"nonsense") for part in parts], [])
        done = livefit_command("backup", tmp_path / "copy", "--data", server.folder)
        assert (done.returncode, done.stderr.count("cannot be loaded")) == (1, 2)
        server.start()
        for path in ("v1/streams", "page/streams", "metrics"):
            with urllib.request.urlopen(f"{server.url}/{path}") as response:
                assert b"good" in response.read()
        with livefit.connect(server.address) as client:
            with pytest.raises(livefit.ServerError, match="Delete it"):
                client.get("bad")
            assert not livefit_command("delete", "bad", "--server", server.address).returncode
            client.delete("bad one")
            server.crash()
            assert (client.streams(), client.fleets()) == (["good"], [])


def test_an_old_sqlite_takes_a_large_commit(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.commit([], [0])
        store._writer.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 999)
        store.commit([Record(i, Kind.PART, "s", b"") for i in range(3000)], [])
        store.commit([], list(range(2000)))
        assert [record.id for record in store.scan()] == list(range(2000, 3000))
