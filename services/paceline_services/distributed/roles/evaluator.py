"""An evaluator's loop: play each batch of episodes that the supervisor hands over."""

from collections import deque
from typing import Any

import torch

from paceline_services.acting.evaluator import Scores
from paceline_services.acting.held_out import make_evaluator
from paceline_services.distributed.roles.base import Role, WorkerState
from paceline_services.distributed.transport.messages import Assignment
from paceline_services.planning.role_plans import EvaluationPlan
from paceline_services.records.evaluations import Snapshot
from paceline_services.weights.blob import decode_weights


class EvaluatorRole(Role[EvaluationPlan]):
    def __init__(self, assignment: Assignment, worker: WorkerState) -> None:
        super().__init__(assignment, worker)
        torch.set_num_threads(assignment.threads)
        self._evaluator = make_evaluator(self.plan, assignment.eval_device)
        self._jobs: deque[tuple[Snapshot, range, bool]] = deque()  # The supervisor sends few.
        self._results: deque[Scores] = deque()

    def submit(self, snapshot: Snapshot, episodes: range, video: bool) -> None:
        self._jobs.append((snapshot, episodes, video))
        self.worker.wake.set()

    def run(self) -> None:
        worker = self.worker
        while True:
            worker.beat()  # Having nothing to score is not a wait worth reporting.
            if not self._jobs:
                worker.wake.wait(0.25)
                worker.wake.clear()
                continue
            snapshot, episodes, video = self._jobs.popleft()
            weights = decode_weights(snapshot.blob)[1]
            with worker.watch("evaluator_score"):
                scores = self._evaluator.score(
                    weights, snapshot.frame, episodes, video, worker.beat
                )
            self._results.append(scores)

    def news(self) -> dict[str, Any]:
        """Scores come in the order of their jobs."""
        scores = [self._results.popleft() for _ in range(len(self._results))]
        return {"scores": scores, "device": self._evaluator.player.device.type}
