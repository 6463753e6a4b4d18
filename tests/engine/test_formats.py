"""Every stored format opens whole, and bytes from outside reach no kernel unchecked."""

import contextlib
import math
import shutil
import struct
import zlib

import numpy as np
import pytest

import livefit
from livefit.core.states import codec
from livefit.engine import store
from tests.exact import assert_exact
from tests.faults import Server
from tests.formats import AT, DATA, KINDS, X, Y

FOLDERS = sorted(DATA.glob("format-*"))


def check(name, stream, fleet):
    first = 8 if name == "window" else 0
    for fit in (stream.fit(), fleet["a"].fit()):
        assert_exact(fit, X[first:], Y[first:])
    assert stream.diagnostics().y.tolist() == Y[first:]
    if name == "watched":  # The held row is there too.
        stream.extend([21, 22], [900, 900], at=AT[-1] + 2)
        assert (stream.fit().restarts, stream.fit().n, stream.fit().y_name) == (1, 3, "level")


def test_the_current_format_has_fixtures():
    assert DATA / f"format-{max(codec.VERSION, store.VERSION)}" in FOLDERS


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
@pytest.mark.parametrize("name", KINDS)
def test_bytes(folder, name):
    stream, fleet = ((folder / f"{name}{s}.bin").read_bytes() for s in ("", "s"))
    check(name, livefit.Regression.from_bytes(stream), livefit.Fleet.from_bytes(fleet))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_store_with_a_log_to_replay(folder, tmp_path):
    shutil.copy(folder / store.FILE, tmp_path)
    with contextlib.closing(store.Store(tmp_path)) as opened:
        assert {record.kind for record in opened.scan()} == set(store.Kind)
    with Server(tmp_path) as server, livefit.connect(server.address, timeout=120) as client:
        for name in KINDS:
            assert client.stream(name, producer="job").position() == 20 + (name == "watched")
            check(name, client.stream(name), client.fleet(f"{name}s"))
        assert_exact(client.stream("merged").fit(), X, Y)
        assert client.fleet("plains").table().n.tolist() == [20, 0]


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
            one.extend(X, Y, at=AT)
            assert one.fit().n >= 0
            forged.merge(forged)
    assert 0 < opened < 1500
