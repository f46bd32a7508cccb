"""What is listed and monitored of a model. It is all that stays in memory of an idle one."""

from msgspec import Struct

from streamcl.results import Report
from streamcl.wire.replies import ModelInfo


class Summary(Struct, kw_only=True, frozen=True):
    info: ModelInfo
    report: Report
    position: int
    samples_total: int
    predictions: int
    expired: int
    last_sample_time: float | None
    checkpoint_time: float | None
