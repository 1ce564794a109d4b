"""Runs a sweep's jobs as their inputs and the machine allow."""

import json
import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from paceline.settings.reading import flatten
from paceline.sweeps.checks import (
    Size,
    check_gpus,
    check_memory,
    check_paths,
    check_places,
    check_run,
    check_tool,
    naming,
    size_of_run,
)
from paceline.sweeps.cost import Cost, Estimator, estimate_costs
from paceline.sweeps.eval_checks import EvalChecker
from paceline.sweeps.grid import read_sweep
from paceline.sweeps.job import RUN_COMMANDS, Job
from paceline.sweeps.ledger import Ledger
from paceline.sweeps.sharing import RunsPerGpu, read_runs_per_gpu, with_share
from paceline_base.errors import InputError, RunInterrupted
from paceline_services.distributed.starting.gpu_host import GpuHost
from paceline_services.distributed.starting.job_pools import JobRequest, Pool, Started, open_pool
from paceline_services.distributed.starting.runtime import ray_for_run
from paceline_services.planning.config import RunConfig
from paceline_services.records.directory import RunDirectory
from paceline_services.runners.launch import stop_on_signals
from paceline_services.system import machine
from paceline_services.system.processes import python_call

log = logging.getLogger(__name__)
_ROUND_SECONDS = 0.25
_LOG_TAIL_BYTES = 2000


@dataclass
class Sweep:
    """A sweep as it stands. Each dictionary is by a job's name, which is its folder in `path`."""

    path: Path
    sizes: dict[str, Size]
    states: dict[str, str]  # `waiting`, `running`, `finished` or `failed`.
    shares: dict[str, float]  # How much is done.
    errors: dict[str, str] = field(default_factory=dict)
    # From a trial: by stage and method, each unfinished job's cost, or why it has none.
    costs: dict[str, dict[str, Cost | str]] = field(default_factory=dict)

    def __fspath__(self) -> str:
        return str(self.path)

    def count(self, state: str) -> int:
        return sum(job_state == state for job_state in self.states.values())

    def log(self, name: str) -> Path:
        return self.path / ".logs" / f"{name}.log"


def sweep(
    file: str | os.PathLike[str],
    *,
    out: str | os.PathLike[str],
    dry_run: bool = False,
    trial: bool = False,
    cpus: int | None = None,
    runs_per_gpu: int | str | None = None,
    address: str | None = None,
    on_progress: Callable[[Sweep], None] = lambda progress: None,
    **options: Any,
) -> Sweep:
    """Runs the jobs of a sweep file, as `paceline sweep` does. A job that fails raises nothing.

    Args:
        file: The sweep's YAML file.
        out: The sweep's folder. Jobs that have finished there are skipped.
        dry_run: Checks every job's settings, and runs none.
        trial: In a dry run, also times each kind of update, to estimate the `costs`.
        cpus: The number of cores to fill. By default all are.
        runs_per_gpu: How many runs share each GPU, or `"auto"`.
        address: The address of a Ray cluster that places the jobs.
        on_progress: Is called from time to time with the sweep as it stands.
        **options: Settings for every run, as in `train`.

    Returns:
        The sweep, whose `states`, `errors` and `costs` are by the name of each job.
    """
    if cpus is not None and (address or cpus < 1):
        raise InputError(
            "--cpus is a count of this machine's cores. A cluster has its own: drop it."
        )
    sharing = None if runs_per_gpu is None else read_runs_per_gpu(runs_per_gpu)
    jobs = read_sweep(Path(file).expanduser(), flatten(options, "the options"))
    directory = RunDirectory(out)
    memory_bytes = None if address else machine.memory_bytes()
    tools = [job for job in jobs if job.command not in RUN_COMMANDS]
    tool_sizes = {job.name: check_tool(job) for job in tools if job.command != "eval"}
    configs = {j.name: check_run(j, memory_bytes) for j in jobs if j.command in RUN_COMMANDS}
    check_places(jobs)
    ledger, stop = Ledger(directory.path, jobs), threading.Event()
    unfinished = {job.name: job for job in jobs if not ledger.progress(job)[0]}
    check_paths([*unfinished.values()])
    if not (address or dry_run):  # A dry run may plan for another machine.
        check_gpus([*unfinished.values()], configs)
    if cpus and cpus > (cores := machine.core_count()):
        log.warning("--cpus is %d, so jobs will share this machine's %d cores.", cpus, cores)
    evals = EvalChecker(configs)
    for job in (job for job in tools if job.command == "eval"):
        tool_sizes[job.name] = evals.check(job) if job.name in unfinished else Size()
    if not (uses_gpu := any(config.learner.on_cuda for config in configs.values())) and sharing:
        log.warning("No run of this sweep uses a GPU, so --runs-per-gpu changes nothing.")
    with ExitStack() as cleanup:
        host = GpuHost.of_this_machine(cpus)
        if address and uses_gpu:
            cleanup.enter_context(ray_for_run(address))
            host = GpuHost.of_cluster()
        estimator, result = Estimator(host), Sweep(directory.path, {}, {}, {})
        for job in jobs:
            if (size := tool_sizes.get(job.name)) is None:
                configs[job.name] = _shared(
                    job, configs[job.name], sharing, estimator, memory_bytes
                )
                size = size_of_run(job, configs[job.name], host)
            result.sizes[job.name] = size
        if dry_run:
            _read_progress(result, ledger, jobs)
            left = [job for job in jobs if result.states[job.name] != "finished"]
            result.costs = estimate_costs(left, configs, result.sizes, estimator) if trial else {}
            return result
        with (
            directory.locked(),
            stop_on_signals(stop),
            open_pool(result.path, cpus, address) as pool,
        ):
            ledger.save()
            _read_progress(result, ledger, jobs)
            _Scheduler(result, ledger, pool).run(jobs, stop, on_progress)
    if stop.is_set():
        raise RunInterrupted("Stopped.")
    return result


def _shared(
    job: Job,
    config: RunConfig,
    runs_per_gpu: RunsPerGpu | None,
    estimator: Estimator,
    memory_bytes: int | None,
) -> RunConfig:
    """Returns a run's settings with its share of a GPU, once it is known to fit in that share."""
    shared = with_share(config, runs_per_gpu, estimator) if runs_per_gpu else config
    if shared != config:
        with naming(job):
            check_memory(shared, memory_bytes)
    return shared


def _read_progress(result: Sweep, ledger: Ledger, jobs: list[Job]) -> None:
    for job in jobs:
        is_finished, result.shares[job.name] = ledger.progress(job)
        result.states[job.name] = "finished" if is_finished else "waiting"


class _Scheduler:
    def __init__(self, result: Sweep, ledger: Ledger, pool: Pool) -> None:
        self._result, self._ledger, self._pool = result, ledger, pool
        self._running: list[tuple[Job, Started]] = []

    def run(
        self, jobs: list[Job], stop: threading.Event, on_progress: Callable[[Sweep], None]
    ) -> None:
        try:
            while not stop.is_set():
                self._collect(is_stopping=False)
                self._start_what_can(jobs)
                on_progress(self._result)
                if not self._running:
                    return
                stop.wait(_ROUND_SECONDS)
        finally:  # Whatever ends the sweep, its runs save first.
            for _, started in self._running:
                started.interrupt()
            while self._running:
                time.sleep(_ROUND_SECONDS)
                self._collect(is_stopping=True)

    def _collect(self, is_stopping: bool) -> None:
        for job, started in list(self._running):
            code = started.poll()
            is_finished, self._result.shares[job.name] = self._ledger.progress(job)
            if code is not None:
                self._running.remove((job, started))
                self._result.states[job.name] = "finished" if is_finished else "waiting"
                if not (is_finished or is_stopping):
                    self._fail(job, self._last_words(job, code))

    def _last_words(self, job: Job, code: int) -> str:
        path = self._result.log(job.name)
        if code != 1 or not path.exists():
            return f"its process ended with code {code}"
        tail = path.read_bytes()[-_LOG_TAIL_BYTES:].decode(errors="replace")
        return tail.strip().rpartition("\n")[2]

    def _fail(self, job: Job, error: str) -> None:
        self._result.states[job.name], self._result.errors[job.name] = "failed", error
        self._ledger.fail(job, error)

    def _start_what_can(self, jobs: list[Job]) -> None:
        """Starts waiting jobs in order, so that a large job is not passed for ever by small
        ones."""
        states = self._result.states
        for job in (job for job in jobs if states[job.name] == "waiting"):
            if failed := [need.name for need in job.needs if states[need.name] == "failed"]:
                self._fail(job, f"it needs {failed[0]}, which failed")
            elif all(states[need.name] == "finished" for need in job.needs):
                if (started := self._pool.start(self._request(job))) is None:
                    return
                self._running.append((job, started))
                states[job.name] = "running"

    def _request(self, job: Job) -> JobRequest:
        size = self._result.sizes[job.name]
        options = size.settings | job.arguments(self._result.path)
        if job.command == "eval":
            options |= size.settings
        if "learner.gpu_share" in size.settings:  # `--runs-per-gpu` wins over the file.
            options["learner.gpu_share"] = size.settings["learner.gpu_share"]
        message = [os.getcwd(), job.command, options]
        arguments = python_call("paceline.sweeps.child:main", json.dumps(message))
        return JobRequest(arguments, self._result.log(job.name), size.cpus, size.gpus)
