"""Every stored format opens whole, and bytes from outside reach no kernel unchecked."""

import contextlib
import math
import shutil
import sqlite3
import struct
import zlib

import numpy as np
import pytest

import livefit
from livefit.core.states import codec
from livefit.engine import store
from tests.agents.test_counters import TIMES, TOTALS, VALUES, scrape
from tests.exact import assert_exact, close
from tests.faults import Server
from tests.formats import AT, DATA, KINDS, LEVELS, X, Y
from tests.series import as_dates, assert_ols, readings

FOLDERS = sorted(DATA.glob("format-*"))


def check(name, stream, fleet):
    first = 8 if name == "window" else 0
    for fit in (stream.fit(), fleet["a"].fit()):
        assert_exact(fit, X[first:], Y[first:])
    assert_exact(stream.fit(start=AT[10], end=AT[17]), X[10:17], Y[10:17])
    assert stream.diagnostics().y.tolist() == Y[first:]
    if name == "watched":  # The held row is there too.
        stream.extend([21, 22], [900, 900], at=AT[-1] + 2)
        assert (stream.fit().restarts, stream.fit().n, stream.fit().y_name) == (1, 3, "level")


def check_formula(stream, fleet):
    columns = np.column_stack([np.ones(len(X)), X, np.equal(LEVELS, "b")])
    for fit in (stream.fit(), fleet["a"].fit()):
        assert fit.terms[-1] == "gb"
        assert fit.coef == close(np.linalg.lstsq(columns, np.array(Y))[0])


def test_the_current_format_has_fixtures():
    assert DATA / f"format-{max(codec.VERSION, store.VERSION)}" in FOLDERS


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", KINDS)
def test_bytes(folder, name):
    stream, fleet = ((folder / f"{name}{s}.bin").read_bytes() for s in ("", "s"))
    check(name, livefit.Regression.from_bytes(stream), livefit.Fleet.from_bytes(fleet))


@pytest.mark.parametrize("folder", FOLDERS[1:], ids=lambda folder: folder.name)
def test_bytes_with_a_formula(folder):
    stream, fleet = ((folder / f"formula{s}.bin").read_bytes() for s in ("", "s"))
    check_formula(livefit.Regression.from_bytes(stream), livefit.Fleet.from_bytes(fleet))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_store_with_a_log_to_replay(folder, tmp_path):
    shutil.copy(folder / store.FILE, tmp_path)
    with contextlib.closing(store.Store(tmp_path)) as opened:
        newer = (
            {store.Kind.READINGS, store.Kind.SAMPLES, store.Kind.RENEWAL, store.Kind.COUNTER}
            if folder.name == "format-1"
            else set()
        )
        assert {record.kind for record in opened.scan()} == set(store.Kind) - newer
    with Server(tmp_path) as server, livefit.connect(server.address, timeout=120) as client:
        for name in KINDS:
            assert client.stream(name, producer="job").position() == 20 + (name == "watched")
            check(name, client.stream(name), client.fleet(f"{name}s"))
        assert_exact(client.stream("merged").fit(), X, Y)
        assert client.fleet("plains").table().n.tolist() == [20, 0]
        if folder.name != "format-1":
            assert_exact(client.stream("altered").fit(), X[8:], Y[8:])
            check_formula(client.stream("formula"), client.fleet("formulas"))
            assert_exact(client.stream("lone").fit(), X, Y)
            assert_exact(client.stream("m.f/a=1").fit(), AT, Y)
            scrape(server.url, "sent_total", VALUES, start=15)
            assert_exact(client.stream("sent_total/").fit(), TIMES, TOTALS)
        assert client.stream("plain").forget(AT[15]) == 5
        server.crash()
        assert_exact(client.stream("plain").fit(), X[:15], Y[:15])
    with contextlib.closing(sqlite3.connect(tmp_path / store.FILE)) as stored:
        assert stored.execute("PRAGMA user_version").fetchone() == (store.VERSION,)


@pytest.mark.parametrize("x_is_time", [True, False])
def test_rows_from_before_a_history_are_its_oldest_stretches(x_is_time):
    """With no history, the bytes differ from those of format 1 only in their version."""
    (t, y), old = readings(4000), livefit.Regression(history=False)
    old.extend(as_dates(t[:3000]) if x_is_time else t[:3000], y[:3000], at=t[:3000])
    data = old.to_bytes()[:-4].replace(b'"history":false', b" " * 15).replace(b"\x02", b"\x01", 1)
    regression = livefit.Regression.from_bytes(data + struct.pack("<I", zlib.crc32(data)))
    assert regression.fit("robust").stderr == close(old.fit("robust").stderr)
    regression.extend(t[3000:], y[3000:], at=t[3000:])
    assert_ols(regression.fit(end=t[3000]), t[:3000], y[:3000])
    assert regression.history(1).n[0] == (256 if x_is_time else 3000)
    with pytest.raises(ValueError, match="nearest edges"):
        regression.forget(t[5], t[3000])


ODD_NUMBERS = [math.nan, math.inf, -math.inf, -1, 0, 0.5, 1, 2, 17, 99, 1e6, 2.0**53, 1e300, -1e300]
ODD_TEXT = [b"9", b"64", b"-1", b"null", b"[]", b"{}", b'""', b"1e999", b"true", b"1000000"]


@pytest.mark.parametrize("path", sorted(FOLDERS[-1].glob("*.bin")), ids=lambda path: path.stem)
def test_forged_bytes_are_refused_or_harmless(path):
    original, random, opened = path.read_bytes()[:-4], np.random.default_rng(1), 0
    kind = livefit.Fleet if path.stem.endswith("s") else livefit.Regression
    start = 10 + struct.unpack_from("<I", original, 6)[0]
    for _ in range(1500):
        header, numbers = original[10:start], np.frombuffer(original[start:]).copy()
        if random.random() < 0.3:
            at = random.integers(len(header))
            header = header[:at] + random.choice(ODD_TEXT) + header[at + random.integers(6) :]
        else:
            numbers[random.integers(len(numbers), size=random.integers(1, 3))] = random.choice(
                ODD_NUMBERS
            )
        body = original[:6] + struct.pack("<I", len(header)) + header + numbers.tobytes()
        try:
            forged = kind.from_bytes(body + struct.pack("<I", zlib.crc32(body)))
        except ValueError:
            continue
        opened += 1
        with contextlib.suppress(ValueError, KeyError), np.errstate(all="ignore"):
            one = forged["a"] if kind is livefit.Fleet else forged
            rows = [{"x": X, "g": LEVELS, "y": Y}] if "formula" in path.stem else [X, Y]
            one.extend(*rows, at=AT)
            assert one.fit().n >= 0
            forged.merge(forged)
    assert 0 < opened < 1500
