"""The core's values as protobuf messages and back, for both client and server."""

from livefit.v1 import livefit_pb2 as pb

SERVICE = pb.DESCRIPTOR.services_by_name["RegressionService"]
