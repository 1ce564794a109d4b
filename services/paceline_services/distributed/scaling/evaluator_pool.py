"""Shares each snapshot's episodes among the evaluators, and adds more if they fall behind."""

import logging
import time
from dataclasses import dataclass
from typing import Any

from paceline_base import traffic
from paceline_services.acting.evaluator import Scores, episode_batches
from paceline_services.distributed.supervising.fleet import Fleet
from paceline_services.distributed.supervising.worker import Worker
from paceline_services.planning.gpu_budget import MOST_GPU_EVALUATORS
from paceline_services.planning.gpu_shares import GpuShares
from paceline_services.planning.plan import RunPlan
from paceline_services.records.evaluations import Snapshot
from paceline_services.records.recorder import Recorder
from paceline_services.records.run_state import RunState

log = logging.getLogger(__name__)
_FEWEST_PENDING_SNAPSHOTS = 3
_JOBS_PER_WORKER = 2  # The second spares it a wait for the supervisor's next round.
_SETTLING_SECONDS = 10.0  # New workers get this long to catch up before more are added.


@dataclass(eq=False)
class _Job:
    snapshot: Snapshot
    episodes: range
    worker: Worker | None = None
    scores: Scores | None = None


class EvaluatorPool:
    def __init__(self, plan: RunPlan, run: RunState, fleet: Fleet, recorder: Recorder) -> None:
        self._config = plan.config.eval
        self._fleet = fleet
        self._run, self._recorder, self._evaluations = run, recorder, run.evaluations
        # A share of a GPU is divided among a fixed number of processes.
        shares_gpu = GpuShares.of(plan.config).evaluator < 1 and run.eval_device == "cuda"
        self._may_grow = self._config.workers is None and not shares_gpu
        self._core_budget = plan.config.actor.core_budget
        self._passes_sleep = plan.config.actor.simulated_forward_seconds is not None
        # On a GPU, scoring a mark can take as long as collecting for the next does.
        starts_two = (
            self._may_grow and plan.config.actor.is_auto and plan.config.learner.is_gpu_paced
        )
        self._fewest_workers = (self._config.workers or 1 + starts_two) * plan.config.has_policy
        self._batches = episode_batches(range(plan.config.episodes_per_mark), self._config.envs)
        self._jobs: list[_Job] = []  # In the order of their snapshots.
        self._sent: dict[Worker, list[_Job]] = {}  # And not answered, oldest first.
        self._all_serving_since = time.monotonic()

    @property
    def is_behind(self) -> bool:
        """Whether the learner should wait at its next mark."""
        in_hand = _JOBS_PER_WORKER * len(self._fleet.of_role("evaluator")) // len(self._batches)
        return len(self._evaluations.pending) > max(_FEWEST_PENDING_SNAPSHOTS, in_hand)

    def take_news(self, worker: Worker, news: dict[str, Any]) -> None:
        self._run.eval_device = news["device"]
        for scores in news["scores"]:
            self._sent[worker].pop(0).scores = scores

    def step(self) -> None:
        # All act on one device, or a score would depend on who played it. The first chooses it.
        for index in range(self._fewest_workers) if self._run.eval_device != "auto" else ():
            if ("evaluator", index) not in self._fleet.workers:
                self._fleet.spawn("evaluator", index)
        workers = self._fleet.of_role("evaluator")
        self._sent = {worker: self._sent.get(worker, []) for worker in workers}
        if not all(worker.serving for worker in workers):
            self._all_serving_since = time.monotonic()
        self._list_jobs(len(workers))
        self._record_finished()
        serving = [worker for worker in workers if worker.serving]
        for job in self._jobs:
            if serving and job.scores is None and job.worker not in self._sent:
                worker = min(serving, key=lambda evaluator: len(self._sent[evaluator]))
                if len(self._sent[worker]) >= _JOBS_PER_WORKER:
                    return
                job.worker = worker
                self._sent[worker].append(job)
                video = self._evaluations.wants_video(job.snapshot)
                worker.handle.call.remote("submit", job.snapshot, job.episodes, video)
                traffic.sent.add(len(job.snapshot.blob))

    def _list_jobs(self, workers: int) -> None:
        """Makes jobs for new snapshots. It compares identity: a restarted learner retakes one."""
        pending = {id(snapshot): snapshot for snapshot in self._evaluations.pending}
        self._jobs = [job for job in self._jobs if id(job.snapshot) in pending]
        listed = {id(job.snapshot) for job in self._jobs}
        new = [snapshot for key, snapshot in pending.items() if key not in listed]
        if new and sum(job.scores is None for job in self._jobs) > workers:
            self._grow(workers)
        self._jobs += [_Job(snapshot, episodes) for snapshot in new for episodes in self._batches]

    def _grow(self, workers: int) -> None:
        is_settled = time.monotonic() - self._all_serving_since > _SETTLING_SECONDS
        if self._may_grow and is_settled:
            cores = self._core_budget or self._fleet.placement.cores
            # One whose forward passes run elsewhere leaves its core for about half of the time.
            most = cores * (2 if self._passes_sleep else 1)
            if self._run.eval_device == "cuda":
                most = min(2 * cores, MOST_GPU_EVALUATORS)
            for index in range(workers, min(workers + -(-workers // 2), most)):
                log.info("Evaluation is falling behind, so evaluator %d starts.", index)
                self._fleet.spawn("evaluator", index)

    def _record_finished(self) -> None:
        count = len(self._batches)
        while self._jobs and all(job.scores for job in self._jobs[:count]):
            finished, self._jobs = self._jobs[:count], self._jobs[count:]
            self._recorder.add_scores(Scores.join([job.scores for job in finished if job.scores]))
