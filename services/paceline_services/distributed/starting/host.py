"""The Ray actor in which any role runs. It answers the supervisor while the role works."""

import io
import logging
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
from collections import deque
from typing import Any

import ray

from paceline_actors.render_guard import NOTE_VARIABLE
from paceline_base.process import mark_as_started_by_paceline
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.roles.table import ROLES
from paceline_services.distributed.roles.worker_files import stall_note
from paceline_services.distributed.transport.messages import Assignment, Control, WorkerReport
from paceline_services.monitoring.usage import own_usage
from paceline_services.records.logs import logging_to
from paceline_services.system import machine

_MAX_UNSENT_LOG_LINES = 1000
_SIGTERM_GRACE_SECONDS = 5.0


class _LogBuffer(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.lines: deque[tuple[int, str]] = deque(maxlen=_MAX_UNSENT_LOG_LINES)

    def emit(self, record: logging.LogRecord) -> None:
        self.lines.append((record.levelno, record.getMessage()))


class _PrintsToLog(io.TextIOBase):
    def __init__(self, logs: _LogBuffer, descriptor: int) -> None:
        self._logs = logs
        self._descriptor = descriptor

    def write(self, text: str) -> int:
        if text.strip():
            self._logs.lines.append((logging.INFO, text.rstrip()))
        return len(text)

    def fileno(self) -> int:
        return self._descriptor


class Host:
    def __init__(self, assignment: Assignment) -> None:
        mark_as_started_by_paceline()
        os.environ[NOTE_VARIABLE] = str(stall_note(assignment.file_stem))
        self._worker = WorkerState(ray.get_runtime_context().get_node_id())
        self._logs = _LogBuffer()
        self._role: Role | None = None
        self._error: str | None = None
        self._has_loop = True
        self._unsent_versions: dict[str, str] | None = machine.versions()
        self._node = (ray.util.get_node_ip_address(), ray.get_runtime_context().get_node_id())
        sys.path += [entry for entry in assignment.search_path if entry not in sys.path]
        sys.stdout, sys.stderr = _PrintsToLog(self._logs, 1), _PrintsToLog(self._logs, 2)
        if threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, self._on_sigterm)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGTERM})
        threading.Thread(target=self._work, args=(assignment,), daemon=True).start()

    def _on_sigterm(self, *_: object) -> None:
        """Exits on SIGTERM, unless the driver got one too and needs this worker for its last
        checkpoint."""

        def leave() -> None:
            if not self._worker.control.paused:
                os._exit(128 + signal.SIGTERM)

        threading.Timer(_SIGTERM_GRACE_SECONDS, leave).start()

    def _work(self, assignment: Assignment) -> None:
        try:
            with logging_to(self._logs):
                role = pkgutil.resolve_name(ROLES[assignment.role].path)(assignment, self._worker)
                self._worker.beat()
                self._role = role
                role.run()
            self._has_loop = False
        except BaseException:
            self._error = traceback.format_exc()

    def poll(self, control: Control | None) -> WorkerReport:
        worker, role, lines = self._worker, self._role, self._logs.lines
        if control is not None:
            worker.control = control
            worker.wake.set()
            if role is not None:
                role.on_control()
        news = role.news() if role else {}
        versions, self._unsent_versions = self._unsent_versions, None
        now, waiting = time.monotonic(), worker.waiting
        return WorkerReport(
            pid=os.getpid(),
            node_ip=self._node[0],
            node_id=self._node[1],
            visible_gpus=os.environ.get("CUDA_VISIBLE_DEVICES"),
            ready=role is not None,
            silent_seconds=max(now - worker.last_beat, 0.0) if self._has_loop else 0.0,
            waiting=(waiting[0], now - waiting[1]) if waiting else None,
            error=self._error,
            usage=own_usage(news.get("gpu_memory_bytes"), news.get("gpu_busy")),
            versions=versions,
            news=news,
            logs=[lines.popleft() for _ in range(len(lines))],
            stage_seconds=worker.watch.take(),
            histograms=worker.histograms.take(),
        )

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._role, method)(*arguments)
