"""Talk to a running service. This imports only pyzmq and msgspec, so it is light on a robot."""

from streamcl.client.client import Client
from streamcl.client.connection import Unreachable
from streamcl.wire.refusals import Refused
from streamcl.wire.replies import ModelInfo, SnapshotInfo, best_snapshot

__all__ = ["Client", "ModelInfo", "Refused", "SnapshotInfo", "Unreachable", "best_snapshot"]
