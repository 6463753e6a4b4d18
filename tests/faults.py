"""Things that go wrong around a server of our own, and writers that must not notice."""

import contextlib
import http.client
import json
import resource
import socket
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np

import livefit
from livefit.cli.demo import running_server


class Server:
    """One that comes back on the same ports and folder."""

    def __init__(self, folder, *flags):
        self.folder, self.flags, self.port, self.http_port = folder, flags, 0, 0
        self._running = contextlib.ExitStack()

    def start(self):
        flags = "--data", self.folder, f"--http=127.0.0.1:{self.http_port}", *self.flags
        running = running_server(*flags, port=self.port)
        self.process, self.address, self.url = self._running.enter_context(running)
        self.port, self.http_port = (int(a.rpartition(":")[2]) for a in (self.address, self.url))
        return self

    def stop(self):
        self._running.close()

    def kill(self):
        self.process.kill()
        self.stop()

    def crash(self):
        self.kill()
        self.start()

    def limit_files(self, size=resource.RLIM_INFINITY):
        """To SQLite this is a full disk."""
        resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    __enter__ = start

    def __exit__(self, *_):
        self.stop()


class Proxy:
    """Passes connections on to a port of loopback. It can cut them, and swallow the answers."""

    def __init__(self, port):
        self._port, self._sockets, self.deaf = port, [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        while self._sockets:
            with self._sockets.pop() as each, contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.deaf = False

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                client, server = self._listener.accept()[0], socket.socket()
                self._sockets += client, server
                with contextlib.suppress(OSError):
                    server.connect(("127.0.0.1", self._port))
                for ends in ((client, server, False), (server, client, True)):
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    def _pass_on(self, source, sink, answers):
        with contextlib.suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(2**16):
                if not (answers and self.deaf):
                    sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self._listener:
            self._listener.shutdown(socket.SHUT_RDWR)
        self.cut()


def _write(address, seed, stop):
    """Points, batches, fleet rows and merges, to streams that all writers share.

    The first writer sends only points, each in a message of its own.
    """
    random, sent = np.random.default_rng(seed), {"shared": [], "many": []}
    with livefit.connect(address, timeout=120) as client:
        stream, fleet = client.stream("shared"), client.fleet("many")
        stop.ready.wait()
        while not stop.is_set():
            kind = random.choice(["add", "extend", "fleet", "merge"], p=[0.4, 0.3, 0.25, 0.05])
            kind = kind if seed[1] else "add"
            x = random.uniform(0, 100, 1 if kind == "add" else int(10 ** random.uniform(0, 3.6)))
            y = 1 + 2 * x + random.normal(size=len(x))
            if kind == "add":
                stream.add(x[0], y[0])
            elif kind == "extend":
                stream.extend(x, y)
            elif kind == "fleet":
                fleet.extend(x.astype(int), x, y)
            else:
                shard = livefit.Regression()
                shard.extend(x, y)
                while True:
                    with contextlib.suppress(livefit.StorageError):
                        stream.merge(shard)
                        break
                    time.sleep(0.05)
            sent["many" if kind == "fleet" else "shared"].append((x, y))
            if random.random() < 0.3 or not seed[1]:
                client.flush()
            time.sleep(0.002)
    return sent


def _post(url, seed, stop):
    """Lone readings over HTTP, each sent again with its key until it is acknowledged."""
    random, sent = np.random.default_rng(seed), {"shared": [], "many": []}
    with contextlib.closing(http.client.HTTPConnection(url[7:], timeout=120)) as link:
        stop.ready.wait()
        while not stop.is_set():
            x, kind = random.uniform(0, 100), "many" if random.random() < 0.5 else "shared"
            body = json.dumps({"x": [x], "y": [y := 1 + 2 * x + random.normal()]})
            path = "/v1/streams/" + (f"many/{int(x)}" if kind == "many" else kind) + "/rows"
            headers = {"Content-Type": "application/json", "Idempotency-Key": uuid.uuid4().hex}
            while True:
                try:
                    link.request("POST", path, body, headers)
                    (response := link.getresponse()).read()
                    assert response.status in (200, 502, 503, 507)  # A proxy gives 502.
                    if response.status == 200:
                        break
                except OSError, http.client.HTTPException:
                    link.close()
                time.sleep(0.02)
            sent[kind].append(([x], [y]))
    return sent


def write_through(address, url, fault, times, seed=0):
    """Six writers go on while `fault` strikes at random moments.

    Returns the rows sent, how many were lost or doubled, and the worst relative error of a slope or
    an SSE against a batch fit.
    """
    stop, random = threading.Event(), np.random.default_rng(seed)
    stop.ready = threading.Barrier(7, timeout=120)
    with ThreadPoolExecutor(6) as pool:
        writers = [pool.submit(_write, address, [seed, i], stop) for i in range(4)]
        writers += [pool.submit(_post, url, [seed, i], stop) for i in range(4, 6)]
        try:
            stop.ready.wait()
            for _ in range(times):
                time.sleep(random.uniform(0.02, 0.4))
                fault(random)
        finally:
            stop.set()
        sent = [writer.result() for writer in writers]
    shared, (x, y) = (np.hstack([rows for each in sent for rows in each[n]]) for n in sent[0])
    with livefit.connect(address) as client:
        fit, table = client.stream("shared").fit(), client.fleet("many").table()
    pairs = [(shared, fit.n, fit.slope, fit.sse)]
    for key, n, slope, sigma in zip(table.key, table.n, table.slope, table.sigma, strict=True):
        own = x.astype(int) == int(key)
        pairs.append(((x[own], y[own]), n, slope, sigma**2 * (n - 2)))
    miscounted = sum(abs(n - len(rows[0])) for rows, n, *_ in pairs) + abs(table.n.sum() - len(x))
    errors = [0.0]
    for (x_own, y_own), n, slope, sse in pairs:
        if n > 2:
            coef, [expected], *_ = np.polyfit(x_own - x_own.mean(), y_own, 1, full=True)
            errors += abs(slope / coef[0] - 1), abs(sse / expected - 1)
    return shared.shape[1] + len(x), miscounted, max(errors)


def killing(folder, times):
    with Server(folder) as server:

        def crash(_):
            server.crash()
            time.sleep(0.7)  # For the writers to come back.

        return write_through(server.address, server.url, crash, times)


def cutting(folder, times):
    with Server(folder) as server, Proxy(server.port) as proxy, Proxy(server.http_port) as web:

        def cut(random):
            # The writes arrive, and their answers do not.
            proxy.deaf = web.deaf = random.random() < 0.5
            time.sleep(0.03)
            proxy.cut()
            web.cut()

        return write_through(proxy.address, f"http://{web.address}", cut, times)


def filling(folder, times):
    with Server(folder) as server:

        def fill(random):
            server.limit_files(int(random.uniform(0, 3e5)))
            time.sleep(0.15)
            server.limit_files()

        return write_through(server.address, server.url, fill, times)
