"""What a monitor keeps of one run."""

import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from paceline_services.records.directory import Status


@dataclass(frozen=True)
class WatchedRun:
    labels: dict[str, str]
    state: str  # The `status` in its status.
    address: str | None  # Of its `/metrics`, while this machine can reach that.
    eval_return: float | None
    eval_success: float | None
    returns_by_mark: dict[int, float]

    @classmethod
    def from_status(cls, labels: dict[str, str], status: Status) -> "WatchedRun":
        url = urlsplit(status.get("metrics_url") or "")
        # On a shared file system, another node's port could be some other run's here.
        is_elsewhere = status.get("driver_host") not in (None, socket.gethostname())
        is_out_of_reach = is_elsewhere and url.hostname in ("127.0.0.1", "localhost")
        return cls(
            labels,
            status["status"],
            None if is_out_of_reach else url.netloc or None,
            status.get("eval_return"),
            status.get("eval_success"),
            dict(status.get("eval_curve") or []),
        )
