"""The types of metrics, which Prometheus declares in its remote write about once a minute."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format
from google.protobuf.message import DecodeError

# Only the part of a WriteRequest that the kernel passes over.
_PROTO = """name: "metadata.proto" syntax: "proto3"
message_type { name: "Metadata"
  field { name: "type" number: 1 type: TYPE_INT32 }
  field { name: "family" number: 2 type: TYPE_STRING } }
message_type { name: "WriteRequest"
  field { name: "metadata" number: 3 label: LABEL_REPEATED type_name: "Metadata" } }"""
_FILE = descriptor_pool.DescriptorPool().AddSerializedFile(
    text_format.Parse(_PROTO, descriptor_pb2.FileDescriptorProto()).SerializeToString()
)
_WriteRequest: Any = message_factory.GetMessageClass(_FILE.message_types_by_name["WriteRequest"])

_COUNTER, _GAUGE, _HISTOGRAM, _GAUGE_HISTOGRAM, _SUMMARY = range(1, 6)
# For each type, the endings of its family's metrics, and whether those are counters.
_METRICS = {
    _COUNTER: (("", "_total"), True),  # OpenMetrics leaves "_total" out of the family's name.
    _GAUGE: (("",), False),
    _HISTOGRAM: (("_bucket", "_count", "_sum"), True),
    _GAUGE_HISTOGRAM: (("_bucket",), False),
    _SUMMARY: (("_count", "_sum"), True),
}


def counters_in(request: bytes) -> dict[str, bool]:
    """Whether each declared metric is a counter. One that is declared as both is a gauge."""
    try:
        families = _WriteRequest.FromString(request).metadata
    except DecodeError:  # Its samples are readable, and must not be lost.
        return {}
    found: dict[str, bool] = {}
    for each in families:
        endings, is_counter = _METRICS.get(each.type, ((), False))
        for name in (each.family + ending for ending in endings):
            found[name] = found.get(name, True) and is_counter
    return found
