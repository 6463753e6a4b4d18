"""A real Mosquitto on loopback, and a bridge from it."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import sys
import threading
import time

from paho.mqtt import client as paho

from tests.reference import require


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Mosquitto:
    def __init__(self, folder, *settings):
        self.folder = folder
        self._program = shutil.which("mosquitto", path=os.environ["PATH"] + ":/usr/sbin")
        require(self._program, "mosquitto on the PATH")
        self.port = free_port()
        self._settings = folder / "mosquitto.conf"
        self._settings.write_text(
            f"listener {self.port} 127.0.0.1\nallow_anonymous true\nuser {getpass.getuser()}\n"
            f"persistence true\npersistence_location {folder}/\nmax_queued_messages 0\n"
            "max_inflight_messages 20\nlog_dest none\n" + "".join(f"{s}\n" for s in settings)
        )

    def start(self):
        self._process = subprocess.Popen([self._program, "-c", self._settings])
        for _ in range(200):
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                break
            time.sleep(0.02)
        return self

    def stop(self):
        self._process.terminate()
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.stop()

    def publish(self, messages, retain=False):
        """Each is a topic and a payload. Returns once the broker has them all."""
        client = paho.Client(paho.CallbackAPIVersion.VERSION2)
        client.max_inflight_messages_set(0)
        client.connect("127.0.0.1", self.port)
        client.loop_start()
        for sent in [client.publish(topic, payload, 1, retain) for topic, payload in messages]:
            sent.wait_for_publish(60)
        client.disconnect()
        client.loop_stop()


@contextlib.contextmanager
def scripted_broker(*connections):
    """A port that answers as Mosquitto cannot be made to.

    Each connection is a list of answers, one for each packet that arrives. Then it hangs up, but
    for the last. In an answer, "ID" stands for the number of the packet.
    """

    def serve():
        for answers in connections:
            with listener.accept()[0] as link, link.makefile("rb") as packets:
                for answer in answers:
                    body = packets.read(packets.read(2)[1])
                    link.sendall(answer.replace(b"ID", body[:2]))
                if answers is connections[-1]:
                    packets.read()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        yield listener.getsockname()[1]


@contextlib.contextmanager
def bridging(broker, address, *arguments):
    command = [sys.executable, "-m", "livefit", "mqtt", *arguments]
    command += [f"--broker=127.0.0.1:{broker.port}", f"--server={address}"]
    environment = os.environ | {"XDG_STATE_HOME": str(broker.folder / "state")}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as bridge:
        try:
            assert "subscribed" in (line := bridge.stderr.readline()), line
            yield bridge
        finally:
            bridge.kill()
