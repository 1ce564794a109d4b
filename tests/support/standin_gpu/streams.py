"""Streams and events as vector clocks, which count each stream's launches that must come before."""

import threading
import time
import zlib
from contextlib import contextmanager
from typing import Any, NamedTuple

from standin_gpu.state import CUDA, caller, device, lock, refuse_in_capture, report_hazard, thread

_EVENT_SECONDS = 0.05  # Until `query` finds an event done.
_streams = []
_ended = {}  # By stream, the launches that the host knows to have ended.
_uploads = []


class Launch(NamedTuple):
    stream: Any
    number: int

    @property
    def has_ended(self):
        return _ended.get(self.stream, 0) >= self.number


class _Upload(NamedTuple):
    launch: Launch
    source: Any
    checksum: int
    caller: str


def watch_upload(launch, source):
    """Reports a hazard if this pinned array changes before the host has awaited its copy."""
    with lock:
        _uploads.append(_Upload(launch, source, zlib.crc32(source), caller()))


def _merge(clock, other):
    for stream, number in list(other.items()):
        clock[stream] = max(clock.get(stream, 0), number)


def _learn_ended(clock):
    with lock:
        _merge(_ended, clock)
        done = [upload for upload in _uploads if upload.launch.has_ended]
        _uploads[:] = [upload for upload in _uploads if not upload.launch.has_ended]
    for upload in done:
        if zlib.crc32(upload.source) != upload.checksum:
            report_hazard(f"pinned memory changed during its copy from {upload.caller}")


def _wait_for(clock):
    thread.waits += 1
    _learn_ended(clock)


class Stream:
    device = CUDA

    def __init__(self, device=None, priority=0):
        self.clock = {}
        _streams.append(self)

    def launch(self):
        self.clock[self] = self.clock.get(self, 0) + 1
        return Launch(self, self.clock[self])

    def is_after(self, launch):
        return launch.has_ended or self.clock.get(launch.stream, 0) >= launch.number

    def wait_event(self, event):
        _merge(self.clock, event.clock)

    wait_stream = wait_event

    def record_event(self, event=None):
        (event := event or Event()).record(self)
        return event

    @property
    def capture(self):
        """The graph that this stream is capturing, if any."""
        return graph if (graph := device.capture) and graph.stream is self else None

    def synchronize(self):
        if self.capture:
            refuse_in_capture("a wait for the stream")
        _wait_for(self.clock)


DEFAULT = Stream()


def current_stream(device=None):
    return thread.stream or DEFAULT


def set_stream(stream):
    thread.stream = stream


@contextmanager
def on_stream(stream):
    before = current_stream()
    set_stream(stream or before)
    try:
        yield
    finally:
        set_stream(before)


def synchronize(_device=None):
    if device.capture:  # From any thread.
        refuse_in_capture("a wait for the device")
    for stream in _streams:
        _wait_for(stream.clock)


def _refuse_if_capturing(what):
    graph = device.capture
    if graph and (graph.error_mode == "global" or graph.thread_id == threading.get_ident()):
        refuse_in_capture(what)


class Event:
    def __init__(self, enable_timing=False, blocking=False):
        self._is_timed, self._is_blocking = enable_timing, blocking
        self.clock, self._recorded_at = {}, 0.0

    def record(self, stream=None):
        self.clock, self._recorded_at = dict((stream or current_stream()).clock), time.monotonic()

    def query(self):
        _refuse_if_capturing("a query of an event")
        if time.monotonic() - self._recorded_at > _EVENT_SECONDS:
            _learn_ended(self.clock)
        return all(Launch(*last).has_ended for last in self.clock.items())

    def synchronize(self):
        _refuse_if_capturing("a wait for an event")
        if not self._is_blocking:
            report_hazard("a wait for an event that is not `blocking` spins on a core")
        _wait_for(self.clock)

    def elapsed_time(self, end):
        if not (self._is_timed and end._is_timed):
            raise ValueError("Both events must be created with argument 'enable_timing=True'.")
        if not (self.query() and end.query()):
            raise RuntimeError("Both events must be completed before calculating elapsed time.")
        return 1000 * (end._recorded_at - self._recorded_at)
