"""Prometheus' programs on loopback, and its remote write made by the protobuf library."""

import contextlib
import json
import shutil
import subprocess
import time
import urllib.request

import cramjam
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError as DecodeError

from tests.broker import free_port
from tests.reference import require

_PROTO = """name: "remote.proto" syntax: "proto3"
message_type { name: "Label"
  field { name: "name" number: 1 type: TYPE_STRING }
  field { name: "value" number: 2 type: TYPE_STRING } }
message_type { name: "Sample"
  field { name: "value" number: 1 type: TYPE_DOUBLE }
  field { name: "timestamp" number: 2 type: TYPE_INT64 } }
message_type { name: "Series"
  field { name: "labels" number: 1 label: LABEL_REPEATED type_name: "Label" }
  field { name: "samples" number: 2 label: LABEL_REPEATED type_name: "Sample" } }
message_type { name: "Metadata"
  field { name: "type" number: 1 type: TYPE_INT32 }
  field { name: "family" number: 2 type: TYPE_STRING } }
message_type { name: "WriteRequest"
  field { name: "metadata" number: 3 label: LABEL_REPEATED type_name: "Metadata" }
  field { name: "timeseries" number: 1 label: LABEL_REPEATED type_name: "Series" } }"""
_FILE = descriptor_pool.DescriptorPool().AddSerializedFile(
    text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto()).SerializeToString()
)
WriteRequest = message_factory.GetMessageClass(_FILE.message_types_by_name["WriteRequest"])
HEADERS = {"Content-Type": "application/x-protobuf", "Content-Encoding": "snappy"}


def unpacked_request(series):
    """From pairs of labels and samples. Each sample is its seconds and its value."""
    return WriteRequest(
        timeseries=[
            {
                "labels": [{"name": k, "value": v} for k, v in sorted(labels.items())],
                "samples": [{"timestamp": round(1000 * t), "value": y} for t, y in samples],
            }
            for labels, samples in series
        ]
    ).SerializeToString()


def packed(data):
    return bytes(cramjam.snappy.compress_raw(data))


def get(url):
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, timeout=20) as r:
        return json.load(r) if "json" in r.headers.get("Content-Type", "") else r.read()


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while True:
        with contextlib.suppress(OSError, LookupError):
            if found := condition():
                return found
        assert time.monotonic() < deadline
        time.sleep(0.2)


@contextlib.contextmanager
def running(name, *flags):
    """Yields its address. Debian puts "prometheus-" before the names of the other programs."""
    debian = "prometheus-" + name.replace("_", "-")
    require(program := shutil.which(name) or shutil.which(debian), f"{name} on the PATH")
    address = f"127.0.0.1:{free_port()}"
    command = [program, f"--web.listen-address={address}", "--log.level=error", *flags]
    with subprocess.Popen(command) as process:
        try:
            until(lambda: get(f"http://{address}/" + "-/ready" * (name != "node_exporter")))
            yield address
        finally:
            process.kill()


def prometheus(folder, settings, *flags):
    (file := folder / "prometheus.yml").write_text(json.dumps(settings))
    return running(
        "prometheus", f"--config.file={file}", f"--storage.tsdb.path={folder}/db", *flags
    )


def alertmanager(folder):
    settings = {"route": {"receiver": "nobody"}, "receivers": [{"name": "nobody"}]}
    (file := folder / "alertmanager.yml").write_text(json.dumps(settings))
    flags = f"--config.file={file}", f"--storage.path={folder}/alerts", "--cluster.listen-address="
    return running("alertmanager", *flags)
