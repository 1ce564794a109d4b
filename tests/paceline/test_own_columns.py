"""An agent's own columns, through whole runs."""

import numpy as np
import pytest
import torch
from own_agents import RefreshingConfig
from recurrent_agent import Drqn, Recall
from runs import assert_orderly, metrics, train

import paceline
from paceline_learner.config import LearnerConfig
from paceline_learner.learner import Learner
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.plan import LearnerPlan
from paceline_learner.random_batches import random_batch
from paceline_replay.datasets.store import Dataset
from paceline_replay.spec import EnvSpec

pytestmark = pytest.mark.usefixtures("no_pictures")

OPTIONS = {
    "preset": "smoke",
    "agent": "own_agents:Refreshing",
    "env.frame_stack": 1,
    "eval.video": False,
    "replay.priority_exponent": 0.6,
    "shards": 2,
}
SERIAL = OPTIONS | {"serial": True}


def test_a_run_resumes_exactly_and_its_dataset_has_the_written_columns(tmp_path):
    whole = paceline.train(Recall, out=tmp_path / "whole", frames=400, aux="taco", **SERIAL)
    paceline.train(
        Recall,
        out=tmp_path / "halves",
        frames=200,
        aux="taco",
        **SERIAL,
        **{"replay.importance_end_step": 400},
    )
    resumed = paceline.resume(tmp_path / "halves", frames=400)
    assert resumed.summary["weights_sha256"] == whole.summary["weights_sha256"]

    paceline.export_data(whole, out=tmp_path / "data")
    data = Dataset(tmp_path / "data")
    episodes = [data.episode(entry) for entry in data.entries if entry.complete]
    assert np.mean([episode.columns["draws"][1:] for episode in episodes]) > 1
    memories = np.array([episode.columns["memory"] for episode in episodes])
    assert memories.shape[1:] == (2, 32) and not memories[:, 0].any() and memories[:, 1].any()
    with pytest.raises(paceline.InputError, match="read-only"):
        paceline.train(Recall, out=tmp_path / "mixed", data=data.path, **SERIAL)
    mixed = paceline.train(
        Recall, out=tmp_path / "mixed", data=data.path, **SERIAL | {"agent": Drqn}
    )
    assert mixed.summary["updates"]


def test_stored_states_are_those_that_the_same_weights_unroll_to(tmp_path, monkeypatch):
    errors = []

    def compare(agent, batch, weights):
        """No weight changes, so the burn-in must lead from one stored state to the next."""
        features, memory = (
            batch.map_observations(agent.acting.encoder),
            batch.columns["memory"][:, 0],
        )
        for step in range(4):
            memory = agent.acting.cell(features[:, step], memory * ~batch.is_first[:, step, None])
        stored = batch.columns["memory"][:, 1]
        errors.append(
            ((memory * ~batch.is_first[:, 4, None] - stored).abs().max(), stored.abs().max())
        )
        return paceline.AgentStep({}, torch.ones_like(weights))

    monkeypatch.setattr(Drqn, "update", compare)
    options = {"agent": Drqn, "agent.random_warmup": False, "agent.encoder_mode": "frozen"}
    options["agent.normalise_observations"] = False  # The first update would set its statistics.
    paceline.train(Recall, out=tmp_path, frames=200, **SERIAL | options)
    assert errors and all(error < 1e-5 < 0.01 < size for error, size in errors)


@pytest.mark.slow
def test_columns_pass_through_rays_shards_and_the_inference_server(tmp_path):
    settings = [f"{key}={value}" for key, value in OPTIONS.items() if "." in key]
    flags = ["--preset", "smoke", "--agent", OPTIONS["agent"], "--shards", 2, "--actors", 1]
    with train(
        tmp_path, "gym:recurrent_agent:Recall", *flags, *settings, "actor.inference=server"
    ) as run:
        run.finish()
    assert_orderly(tmp_path, [200, 400])
    assert max(row.get("mean_draws", 0) for row in metrics(tmp_path)) > 0.5


@pytest.mark.gpu
def test_a_captured_update_takes_sequences_and_writes_columns(monkeypatch):
    monkeypatch.setattr(Drqn, "traceable", True)
    settings = RefreshingConfig(name=OPTIONS["agent"], encoder="small")
    plan = LearnerPlan(
        LearnerConfig(batch_size=4, compile=False), settings, ObjectiveConfig(), True
    )
    spec = EnvSpec.of_square_image(1, 24, 2, "zero", discrete=True, action_size=3)
    learner = Learner(plan, spec, torch.device("cuda"), 0)
    learner.agent.optimizer.param_groups[0]["capturable"] = True
    batch = random_batch(spec, plan.requests(1)["agent"], learner.device, plan.schema(spec))
    for draws in (3, 8):
        batch.columns["draws"].fill_(draws)
        assert learner.update({"agent": batch}, 0, 1).columns["draws"].unique() == draws + 1
    assert learner.update_path == "captured"
