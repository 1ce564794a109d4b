"""The supervisor's view of one worker process."""

import logging
import time
from contextlib import suppress
from typing import Any

import psutil
import ray
from ray.exceptions import ActorUnschedulableError, RayActorError, RayError

from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.roles.worker_files import stall_note
from paceline_services.distributed.starting.host import Host
from paceline_services.distributed.supervising.awake_clock import AwakeClock
from paceline_services.distributed.supervising.restart_policy import last_line
from paceline_services.distributed.transport.calls import Proxy
from paceline_services.distributed.transport.messages import Assignment, Control, WorkerReport
from paceline_services.planning.config import RecoveryConfig

log = logging.getLogger(__name__)
_FROZEN_SECONDS = 2.0
_MAX_REASON_CHARACTERS = 600
# Ray would keep a record of every call, which grows its head by megabytes a minute.
_RemoteHost = ray.remote(enable_task_events=False)(Host)  # type: ignore[call-overload]


class Worker:
    def __init__(
        self, assignment: Assignment, options: dict[str, Any], node: str, driver_node: str
    ) -> None:
        self.node = node  # The one asked for, until its first report.
        self.role, self.index = assignment.role, assignment.index
        self.incarnation, self.envs = assignment.incarnation, assignment.envs
        is_numbered = ROLES[self.role].is_numbered or self.index > 0
        self.name = f"{self.role} {self.index}" if is_numbered else self.role
        self.options, self.file_stem = options, assignment.file_stem
        self.handle: Any = self._start(assignment)
        self.proxy = Proxy(self.handle, self.name)
        self.report: WorkerReport | None = None
        self.news_before: dict[str, Any] = {}
        self.loading = False  # Its saved state is on its way.
        self.serving = False
        self.leaving = False
        self.failure: tuple[str, str | None] | None = None  # The cause, and any traceback.
        self._driver_node = driver_node
        self._process: psutil.Process | None = None
        self._control: Control | None = None
        self._answer: Any = None
        self.born_at = self.asked_at = time.monotonic()

    def _start(self, assignment: Assignment) -> Any:
        return _RemoteHost.options(**self.options).remote(assignment)

    @property
    def news(self) -> dict[str, Any]:
        return self.report.news if self.report else {}

    @property
    def is_on_another_node(self) -> bool:
        """Whether it is known to have started on a node other than the driver's."""
        return self.report is not None and self.node != self._driver_node

    def gain(self, total: str) -> int:
        """How much a running total has grown since the report before."""
        return self.news.get(total, 0) - self.news_before.get(total, 0)

    @property
    def unanswered_seconds(self) -> float:
        return time.monotonic() - self.asked_at if self._answer is not None else 0.0

    @property
    def silent_seconds(self) -> float:
        return max(self.unanswered_seconds, self.report.silent_seconds if self.report else 0.0)

    def is_settled(self, control: Control) -> bool:
        """Whether it has these instructions and is staying, with no poll under way."""
        return not self.leaving and self._answer is None and control is self._control

    def ask(self, control: Control) -> Any:
        """Poll it, unless the last poll is still unanswered. Returns the answer to wait for."""
        if self._answer is None:
            self._answer = self.handle.poll.remote(None if control is self._control else control)
            self._control, self.asked_at = control, time.monotonic()
        return self._answer

    def receive(self) -> WorkerReport | None:
        """Take the answer, which has arrived."""
        answer, self._answer = self._answer, None
        try:
            report: WorkerReport = ray.get(answer)
        except (RayActorError, ActorUnschedulableError) as error:
            self.failure = ("its process died", None)
            log.info(
                "Ray on %s: %s", self.name, " ".join(str(error).split())[:_MAX_REASON_CHARACTERS]
            )
            if self.report is None:  # Ray alone knows why it never started.
                self.failure = (f"it could not start: {error}", None)
            return None
        except RayError as error:
            self.failure = (last_line(str(error)), str(error))
            return None
        if self.report is None and report.node_id == self._driver_node:
            with suppress(psutil.Error):
                self._process = psutil.Process(report.pid)
        self.news_before, self.report, self.node = self.news, report, report.node_id
        if report.error is not None:
            self.failure = (last_line(report.error), report.error)
        return report

    def check_heartbeat(self, limits: RecoveryConfig, awake_clock: AwakeClock) -> None:
        if self.failure is not None or self.report is None:
            return
        if self.unanswered_seconds > _FROZEN_SECONDS and stall_note(self.file_stem).exists():
            self.failure = ("its renderer stalled", None)  # A GPU's driver can keep it from dying.
        elif not self.report.ready:
            if (
                awake_clock.since_last_pause(time.monotonic() - self.born_at)
                > limits.startup_seconds
            ):
                self.failure = (f"it did not start in {limits.startup_seconds:g} s", None)
        elif awake_clock.since_last_pause(self.silent_seconds) > limits.heartbeat_seconds:
            self.failure = (f"it hung, with no heartbeat for {limits.heartbeat_seconds:g} s", None)

    def kill(self) -> None:
        # Ray asks the process first, and a frozen one cannot answer.
        if self._process is not None and (
            self.failure or self.unanswered_seconds > _FROZEN_SECONDS
        ):
            with suppress(psutil.Error):
                self._process.kill()
        ray.kill(self.handle)
