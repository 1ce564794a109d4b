"""The runner of pretraining, cloning and offline RL: the same learner, fed from datasets."""

from contextlib import ExitStack

from paceline_replay.datasets.shard import DatasetShard
from paceline_services.records.encoder_file import write_encoder
from paceline_services.runners.in_process import InProcessRunner


class DataRunner(InProcessRunner):
    _shards: list[DatasetShard]

    def _build(self, cleanup: ExitStack) -> None:
        plan, checkpoint = self._plan, self._checkpoints.current
        # Several learners leave no random streams to go on with, so one then starts new ones.
        self._incarnation = checkpoint.run.get("next_incarnation", 0) if checkpoint else 0
        stream = [self._incarnation] if self._incarnation else []
        self._shards = plan.for_learning.data_shards(*stream)
        self._build_learner(self._incarnation)
        self._source.sampler.refresh()
        if self._plan.config.has_policy:
            self._build_evaluator(cleanup)
        if checkpoint and (saved_learner := self._checkpoints.read_learner()):
            self._updater.restore(saved_learner)
        if checkpoint and "draws" in checkpoint.run:
            self._source.sampler.restore(checkpoint.run["sampler"])
            for shard, state in zip(self._shards, checkpoint.run["draws"], strict=True):
                shard.rng.bit_generator.state = state
        self._count()
        self._recorder.setup["runner"] = "data"

    def _count(self) -> None:
        self._run.shards = [shard.stats() for shard in self._shards]
        self._run.updates = self._updater.learner.updates

    def _is_finished(self) -> bool:
        is_scored = self._run.evaluations.complete or not self._plan.config.has_policy
        return is_scored and self._run.updates >= self._plan.pace.total_steps

    def _turn(self) -> None:
        pace, run, evaluations = self._plan.pace, self._run, self._run.evaluations
        mark = pace.next_mark(evaluations.last_mark)
        if evaluations.pending:
            self._evaluate()
        elif self._plan.config.has_policy and run.updates >= mark:
            blob = self._updater.acting_weights().blob
            evaluations.add(mark, run.updates, blob, run.wall_seconds)
        else:
            self._update()

    def _save(self) -> None:
        plan, learner, sampler = self._plan, self._updater.learner, self._source.sampler
        # Taken before the draw below, so that a run that is extended goes on as a longer one would.
        draws = [shard.rng.bit_generator.state for shard in self._shards]
        state = {"sampler": sampler.state(), "draws": draws, "next_incarnation": self._incarnation}
        if self._is_finished():
            learner.measure_features(self._source.draw_states(plan.learner.rank_request))
        self._checkpoint([], state)
        if not self._plan.config.has_policy:
            path = self._recorder.directory.encoder
            write_encoder(path, plan, learner.updates, learner.encoder_weights())
