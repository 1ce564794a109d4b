"""What R2D2's actors store, through a real actor and shard, against what its learner computes."""

import numpy as np
import pytest
import torch

from paceline.bench.textbook.r2d2 import squash, unsquash
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.envs.factory import make_list
from paceline_learner.agents.value_rescaling import rescale, undo_rescaling
from paceline_learner.hardware.tuning import tuning_undone
from paceline_learner.policy import Mode
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.checkpoints.shard_service import ShardService
from paceline_services.learning.batch_source import BatchSource
from paceline_services.learning.updater import Updater
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here

SETTINGS = {"task": "gym:CartPole-v1", "preset": "smoke", "agent.name": "r2d2", "serial": True}
SETTINGS |= {"actor.envs": 2, "replay.chunk_steps": 5, "learner.batch_size": 64}
SETTINGS |= {"agent.vector_encoder": "raw", "agent.train_epsilon": 0.9, "agent.n_step": 3}
SETTINGS["agent.normalise_rewards"] = False  # Untrained weights would come with no unit.


@pytest.fixture(autouse=True)
def _torch_is_left_as_it_was():
    with tuning_undone():
        yield


def collected(burn_in_steps):
    """Returns an untrained learner, and a batch of what an actor did with its weights."""
    settings = SETTINGS | {"agent.burn_in_steps": burn_in_steps}
    config = UserSettings(Layer(None, settings)).resolve(discrete=True)
    plan = RunPlan.build(config, probe_here(config.task, config.env), 10**10)
    shard, updater = ShardService(plan.for_shards, 0, 0), Updater(plan.for_learning, 0, 1)
    player = make_actor_player(plan.for_acting, 0, 0)
    player.load(updater.learner.acting_weights())
    actor = make_actor(plan.for_acting, make_list(plan.task, config.env, [1, 2]), player, 0, 0)
    for step in range(100):
        actor.step(step, 0)
    assert all(map(shard.insert, actor.outbox))
    source = BatchSource(
        plan.for_learning, lambda calls: [shard.exchange(*calls[0])], 0, updater.device
    )
    return updater.learner, source.draw(1)[0].batches["agent"], shard.stats().mass


@pytest.mark.parametrize("burn_in_steps", [0, 8])
def test_an_unroll_from_the_stored_state_gives_the_values_that_the_actor_saw(burn_in_steps):
    learner, batch, _ = collected(burn_in_steps)
    values = learner.agent.acting.action_values(learner.agent._unroll(batch)[0])[:, :-1]
    is_real, recorded = batch.mask[:, burn_in_steps:], batch.columns["action_values"]
    assert batch.is_first.any() and not is_real.all() and batch.columns["memory"][:, 0].any()
    expected = recorded[:, burn_in_steps:, 1][is_real]
    torch.testing.assert_close(values.amax(2)[is_real], expected, atol=1e-5, rtol=1e-4)


def test_the_burn_in_mends_a_stale_state():
    def harm(burn_in_steps):
        learner, batch, _ = collected(burn_in_steps)
        fresh = learner.agent._unroll(batch)[0]
        batch.columns["memory"].zero_()
        return (learner.agent._unroll(batch)[0] - fresh).abs().mean()

    assert 0 < harm(8) < harm(0) / 3


def test_actors_give_a_sequence_the_priority_that_the_learner_would():
    learner, batch, mass = collected(4)
    from_actors = (batch.probabilities * mass) ** (1 / 0.9)
    from_learner = learner.update({"agent": batch}, 0, 0.6).priorities.double()
    # A return shortens at its sequence's end in the learner, and at its chunk's in an actor.
    ends_episode = batch.terminal.any(1)
    assert 5 < ends_episode.sum() < 59
    torch.testing.assert_close(
        from_actors[ends_episode], from_learner[ends_episode], atol=0, rtol=1e-3
    )
    torch.testing.assert_close(from_actors, from_learner, atol=0, rtol=0.2)


def test_the_rescaling_is_the_published_one_and_is_undone_in_float32():
    values = torch.tensor([0, 1e-4, -0.01, 3, -250, 1e6], dtype=torch.float64)
    assert rescale(3.0) == pytest.approx(1.003)
    torch.testing.assert_close(rescale(values), squash(values))
    torch.testing.assert_close(undo_rescaling(values), unsquash(values))
    torch.testing.assert_close(
        undo_rescaling(rescale(values.float())), values.float(), atol=0, rtol=1e-5
    )


def test_every_environment_of_every_actor_has_its_own_step_of_the_ladder():
    policy = collected(0)[0].agent.acting
    policy.config = policy.config.model_copy(update={"train_epsilon": None})
    rng, values = np.random.default_rng(0), np.tile([1.0, 0], (2, 1))
    modes = [Mode(True, rng, actor=actor, actors=4) for actor in range(4)]
    drawn = [np.hstack([policy.choose_actions(values, m) for m in modes]) for _ in range(2000)]
    assert 2 * np.mean(drawn, 0) == pytest.approx(0.4 ** np.arange(1, 9), abs=0.035)
