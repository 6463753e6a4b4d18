"""What the fixtures of stored formats hold. Run this module once, when a new format is made."""

import shutil
import tempfile
from pathlib import Path

import livefit
from livefit.core.states import codec
from livefit.engine import store
from livefit.v1 import livefit_pb2 as pb
from tests.agents.test_counters import VALUES, scrape
from tests.faults import Server
from tests.web.test_http import fetch

DATA = Path(__file__).parent / "data"
X = [float(i) for i in range(20)]
Y = [3 + x / 2 + (x * x % 7 - 2) / 4 for x in X]
AT = [1.7e9 + x for x in X]
NOT_A_NUMBER = {"x": [float("nan")], "y": [0]}
KINDS = {
    "plain": {},
    "window": {"window": "12s"},
    "fading": {"half_life": 1e100},
    "watched": {"restart_after": 3, "y_name": "level"},
}
FORMULA = {"formula": "y ~ x + g", "outliers": "skip"}
LEVELS = ["b"] * 12 + ["a"] * 8  # The baseline comes last.


def feed(stream, fleet, watched, start, stop):
    cut = slice(start, stop)
    stream.extend(X[cut], Y[cut], at=AT[cut])
    fleet.extend(["a"] * (stop - start), X[cut], Y[cut], at=AT[cut])
    if watched and stop == len(X):
        stream.add(20, 900, at=AT[-1] + 1)


def main():
    folder = DATA / f"format-{max(codec.VERSION, store.VERSION)}"
    folder.mkdir()
    with tempfile.TemporaryDirectory() as data, Server(data) as server:
        with livefit.connect(server.address, timeout=120) as client:
            pairs = {
                name: (client.stream(name, producer="job", **o), client.fleet(f"{name}s", **o))
                for name, o in KINDS.items()
            }
            for start, stop in ((0, 10), (10, 20)):  # The first half ends in a snapshot.
                server.stop()
                server.start()
                for name, pair in pairs.items():
                    feed(*pair, name == "watched", start, stop)
                client.flush()
            shard = livefit.Regression()
            shard.extend(X, Y)
            client.stream("merged").merge(shard)
            altered = client.stream("before", sample=0)
            altered.extend([*X, 99], [*Y, 1e30], at=[*AT, AT[-1] + 1])
            altered.forget(AT[-1] + 1)
            altered.alter(window="12s")
            client.rename("before", "altered")
            client._exchange(
                [
                    pb.StreamRowsRequest(
                        stream="plains/a", rows=NOT_A_NUMBER, origin={"row_ids": {"ids": [1]}}
                    )
                ]
            )
            client.stream("plains/b").add(1, 2)
            client.stream("plains/b").reset()
            client.stream("plains/c")
            client.delete("plains/c")
            for x, y in zip(AT, Y, strict=True):
                line = f"m,a=1 f={y} {x:.0f}".encode()
                fetch(f"{server.url}/write?precision=s", "POST", line).close()
            scrape(server.url, "sent_total", VALUES, stop=15)  # A counter, and its first reset.
            lone = client.stream("lone")
            for x, y in zip(X, Y, strict=True):
                lone.add(x, y)
                lone.flush()
            pairs["formula"] = (
                client.stream("formula", **FORMULA),
                client.fleet("formulas", **FORMULA),
            )
            for cut in (slice(10), slice(10, 20)):
                records = {"x": X[cut], "g": LEVELS[cut], "y": Y[cut]}
                pairs["formula"][0].extend(records, at=AT[cut])
                pairs["formula"][1].extend(["a"] * 10, records, at=AT[cut])
            for name, pair in pairs.items():
                for suffix, handle in zip(("", "s"), pair, strict=True):
                    (folder / f"{name}{suffix}.bin").write_bytes(handle.to_bytes())
            server.kill()
        store.back_up(Path(data), Path(data) / "copy")
        shutil.copy(Path(data) / "copy" / store.FILE, folder)


if __name__ == "__main__":
    main()
