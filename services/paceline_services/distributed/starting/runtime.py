"""Starts a private Ray that is closed to the network, or joins a cluster."""

import logging
import math
import os
import secrets
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

from paceline_actors.gl import EGL_DEVICE_VARIABLE
from paceline_actors.render_guard import PATIENCE_VARIABLE
from paceline_base.errors import InputError, RunFailedError
from paceline_services.distributed.starting.ray_internals import closed_and_lean
from paceline_services.distributed.starting.ray_logs import explain_failed_start
from paceline_services.system import machine

log = logging.getLogger(__name__)

_EXIT_SECONDS = 5.0
_OBJECT_STORE_BYTES = 2**30
_SOCKET_FOLDER_CHARACTERS = 20  # Ray's socket paths must fit in 107.
_LOCAL_TOKEN = secrets.token_hex(32)  # One for the process: Ray caches the first that it reads.
_UNUSED_FEATURES = (
    "enable_worker_prestart",
    "prestart_worker_first_driver",
    "enable_metrics_collection",
)
# Or gRPC would give up on a worker frozen for a minute, whatever `heartbeat_seconds` says.
_NO_PING_TIMEOUT = {"grpc_client_keepalive_time_ms": 0}
_QUIET = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}


@dataclass(frozen=True)
class Cluster:
    driver_ip: str
    driver_node: str
    worker_variables: Mapping[str, str]
    is_private: bool  # Started for this run, and of a fixed size.


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:  # With whatever Ray has set meanwhile.
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def _signal_handlers_kept() -> Iterator[None]:
    """`ray.init` installs a handler of its own, which would exit without saving."""
    handler = signal.getsignal(signal.SIGTERM)
    try:
        yield
    finally:
        if signal.getsignal(signal.SIGTERM) is not handler:
            signal.signal(signal.SIGTERM, handler)


def _init(**options: Any) -> None:
    import ray

    # Ray's processes inherit the mask, so a signal to the whole group leaves time to save.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM, signal.SIGHUP})
    try:
        with _signal_handlers_kept():
            ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _children_naming(folder: str) -> Iterator[psutil.Process]:
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if folder in " ".join(child.cmdline()):
                yield child


@contextmanager
def local_ray(logs: Path | None = None) -> Iterator[Cluster]:
    """Starts a private Ray for a `with` block. It listens on loopback alone, and needs a token.

    Args:
        logs: A folder in which Ray's own logs are kept, if it fails to start.
    """
    temporary = tempfile.gettempdir()
    parent = temporary if len(temporary) <= _SOCKET_FOLDER_CHARACTERS else "/tmp"
    with ExitStack() as cleanup:
        home = cleanup.enter_context(
            tempfile.TemporaryDirectory(prefix="pl", dir=parent, ignore_cleanup_errors=True)
        )
        # Without this file Ray asks cloud metadata addresses where it is, statistics or not.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        closed = {
            **_QUIET,
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Despite its name: listen on loopback only.
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": _LOCAL_TOKEN,
        }
        cleanup.enter_context(_environment(closed))
        import ray

        cleanup.enter_context(closed_and_lean())
        real_home = {"HOME": str(Path.home())}
        # Ray's own processes see another home, and must still find packages installed in this one.
        private = {
            "HOME": home,
            "PYTHONUSERBASE": os.environ.get("PYTHONUSERBASE", f"{Path.home()}/.local"),
        }
        script = str(Path(__file__).with_name("janitor.py"))
        janitor = [sys.executable, "-P", script, home, str(os.getpid())]
        # The janitor kills Ray's processes, but only their parent can collect them. In a notebook's
        # kernel, they would otherwise pile up as zombies.
        children: list[psutil.Process] = []
        cleanup.callback(psutil.wait_procs, children, _EXIT_SECONDS)
        cleanup.enter_context(
            subprocess.Popen(janitor, stdin=subprocess.PIPE, start_new_session=True)
        )
        cleanup.callback(ray.shutdown)
        try:
            with _environment(private):
                _init(
                    address="local",
                    num_cpus=machine.core_count(),
                    num_gpus=len(machine.gpu_ids()),  # Ray would ask NVML, which may be missing.
                    include_dashboard=False,
                    object_store_memory=min(_OBJECT_STORE_BYTES, machine.memory_bytes() // 10),
                    _temp_dir=home,
                    _system_config=dict.fromkeys(_UNUSED_FEATURES, False) | _NO_PING_TIMEOUT,
                )
        except Exception as error:  # Ray raises a bare `Exception` when its node times out.
            raise RunFailedError(explain_failed_start(error, Path(home), logs)) from error
        children += _children_naming(home)
        yield _describe(real_home, is_private=True)


@contextmanager
def joined_ray(address: str | None) -> Iterator[Cluster]:
    """Joins the Ray at `address`, or with no address the one that the calling program has already
    started."""
    with ExitStack() as cleanup:
        if address is not None:
            if os.environ.get("RAY_AUTH_MODE", "token").lower() != "token":
                log.warning(
                    "RAY_AUTH_MODE is not token: anyone who reaches Ray can run code on it."
                )
            cleanup.enter_context(_environment({"RAY_AUTH_MODE": "token", **_QUIET, **os.environ}))
            import ray

            # Ray raises a RuntimeError for a cluster of another version.
            refusals = (
                ConnectionError,
                ValueError,
                RuntimeError,
                ray.exceptions.AuthenticationError,
            )
            try:
                _init(address=address)
            except refusals as error:
                raise InputError(f"Cannot join Ray at {address}: {error}") from error
            cleanup.callback(ray.shutdown)
        # A cluster's workers inherit nothing from the shell that started the driver.
        forwarded = os.environ.keys() & {EGL_DEVICE_VARIABLE, PATIENCE_VARIABLE}
        if os.environ.get("MUJOCO_GL") == "osmesa":  # It keeps every node off a driver that hangs.
            forwarded.add("MUJOCO_GL")
        yield _describe({name: os.environ[name] for name in forwarded}, is_private=False)


def _describe(worker_variables: Mapping[str, str], is_private: bool) -> Cluster:
    import ray

    return Cluster(
        driver_ip=ray.util.get_node_ip_address(),
        driver_node=ray.get_runtime_context().get_node_id(),
        worker_variables=worker_variables,
        is_private=is_private,
    )


def memory_bytes_of(resources: Mapping[str, float]) -> int:
    """Returns a node's memory from its Ray resources. Ray splits what was free when it started in
    two."""
    return int(resources.get("memory", 0) + resources.get("object_store_memory", 0))


def gpu_resource(gpu_share: float) -> float:
    """Returns the GPUs to ask Ray for. Ray counts ten-thousandths, and N shares of 1/N must fit."""
    return math.floor(gpu_share * 10_000 + 1e-6) / 10_000


def memory_for_shards(address: str | None, shards: int) -> int:
    """The memory that so many equal shards have in all, when each must fit on one node."""
    with ray_for_run(address):
        import ray

        nodes = [memory_bytes_of(node["Resources"]) for node in ray.nodes() if node["Alive"]]
    shares = sorted(memory // count for memory in nodes for count in range(1, shards + 1))
    return shards * shares[-shards]


def is_ray_running() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


@contextmanager
def ray_for_run(address: str | None, logs: Path | None = None) -> Iterator[Cluster]:
    if is_ray_running():
        ray = joined_ray(None)
    else:
        ray = joined_ray(address) if address else local_ray(logs)
    with ray as cluster:
        yield cluster
