"""Actors on a GPU: their settings and shares, their copies and waits, and whole runs."""

import re
import sys
from dataclasses import astuple
from pathlib import Path

import pytest
import torch
from batched_simulator import Reach
from runs import Command, assert_orderly, summary, train
from standin_gpu.state import thread

import paceline
from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.envs.factory import make_list
from paceline_learner.learner import Learner
from paceline_services.acting.assembly import make_actor, make_actor_player
from paceline_services.acting.player import Player
from paceline_services.planning.gpu_shares import GpuShares, gpus_needed
from paceline_services.planning.plan import RunPlan
from paceline_services.planning.task_facts import probe_here
from paceline_services.planning.trial_build import try_building

REACH = "gym:batched_simulator:Reach"
SMALL = {"preset": "smoke", "env.size": 16, "agent.shift_pixels": 0}
SHORT = SMALL | {"actor.envs": 8, "eval.envs": 4, "eval.episodes": 4, "learner.batch_size": 4}
SHORT |= {"replay.samples_per_insert": 0.25}


def plan_of(options):
    request = UserSettings(Layer(None, {"task": REACH} | SMALL | options))
    facts = request.probed(probe_here)
    return RunPlan.build(request.resolve(facts.spec.discrete), facts, 10**10)


@pytest.mark.standin
def test_a_simulator_on_a_gpu_gets_one_wide_actor_there_by_default():
    config = plan_of({"frames": 10**4}).config
    assert (config.actor_device, config.evaluation_device) == ("cuda", "cuda")
    assert (config.actor.count, config.actor.envs) == (1, 256)
    assert plan_of({"env.kwargs.device": "cpu"}).config.actor_device == "cpu"


@pytest.mark.parametrize(
    ("options", "shares", "gpus"),
    [
        ({}, (0.75, 0.5625, 0.1875, 0.25), 1),
        ({"actors": 2, "learner.gpu_share": 0.5}, (0.375, 0.28125, 0.09375, 0.0625), 0.5),
        ({"actors": 2, "actor.gpu_share": 0.1, "eval.device": "cpu"}, (0.8, 0.8, 0, 0.1), 1),
        ({"learner.gpu_share": 0.4, "actor.gpu_share": 0.2}, (0.4, 0.3, 0.1, 0.2), 0.6),
        ({"actors": 3, "actor.gpu_share": 0.5, "eval.workers": 2}, (1, 0.75, 0.125, 0.5), 3),
        ({"actors": 4, "learners": 2}, (1, 0.75, 0.25, 0.25), 3),
        ({"serial": True, "actor.gpu_share": 0.5}, (1, 1, 1, 0), 1),
        ({"actor.device": "cpu", "actor.gpu_share": 0.5}, (1, 1, 1, 0), 1),
    ],
)
def test_the_shares_of_learners_evaluators_and_actors_add_up(options, shares, gpus):
    given = {"task": "atari:Pong", "learner.device": "cuda", "actor.device": "cuda"} | options
    config = UserSettings(Layer(None, given)).resolve(discrete=True)
    assert astuple(GpuShares.of(config)) == pytest.approx(shares)
    assert gpus_needed(config) == gpus


@pytest.mark.standin
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"actor.device": "cpu"}, "gives tensors on a GPU, and a process with actor.device=cpu"),
        ({"eval.device": "cpu"}, "a process with eval.device=cpu"),
        ({"learner.device": "cpu"}, "needs a learner on a GPU"),
        ({"learner.device": "cuda:0"}, "cannot reserve learner.device=cuda:0"),
        ({"actor.inference": "server"}, "cannot take actor.inference=server"),
        ({"actors": "auto"}, "Give --actors a number"),
        ({"actor.gpu_share": 1}, "needs 2 GPUs for 1 learner and 1 actor"),
        ({"actor.gpu_share": 0.05}, "An actor needs at least 1.1 GB .* gives it 0.8 GB"),
        ({"actor.gpu_share": 0.9}, "An evaluator needs at least"),
    ],
)
def test_what_cannot_have_its_gpu_is_refused_by_name(options, message):
    with pytest.raises(paceline.InputError, match=message):
        try_building(plan_of({"actor.envs": 8} | options), is_gpu_here=True)


@pytest.mark.standin
def test_a_step_brings_back_only_the_policys_output_and_one_copy_of_all_the_rest():
    plan = plan_of({"actor.envs": 8}).for_acting
    player, envs = make_actor_player(plan, 0, 0), make_list(plan.task, plan.env, range(8))
    actor, counts = make_actor(plan, envs, player, 0, 0), []
    for _ in range(12):
        before = (thread.downloads, thread.waits, thread.uploads)
        actor.step(global_step=10**4, weight_version=0)
        after = (thread.downloads, thread.waits, thread.uploads)
        counts.append(tuple(new - old for new, old in zip(after, before, strict=True)))
    assert envs.observations.is_cuda and player.device.type == "cuda"
    # The uploads are the actions and `is_first`. When episodes end, the rows that restart follow,
    # and the example uploads new places, for which it waits.
    assert counts == [(2, 2, 2)] * 11 + [(2, 3, 4)]


@pytest.mark.gpu
def test_a_serial_run_acts_on_the_learners_own_weights_and_is_scored(
    tmp_path, monkeypatch, no_pictures
):
    turns, share_weights = [], Player.share_weights

    def watched(player, policy):
        share_weights(player, policy)
        pairs = zip(player.policy.parameters(), policy.parameters(), strict=True)
        turns.append(all(a.is_cuda and a.data_ptr() == b.data_ptr() for a, b in pairs))

    monkeypatch.setattr(Player, "share_weights", watched)
    monkeypatch.delattr(Learner, "acting_weights")  # It is the copy to the host.
    run = paceline.train(REACH, out=tmp_path, serial=True, **SHORT)
    assert len(turns) > 2 and all(turns)
    assert (run.summary["actor_device"], run.summary["eval_device"]) == ("cuda", "cuda")
    assert_orderly(tmp_path, [200, 400], episodes=4)
    scores = paceline.evaluate(run, episodes=3)
    assert len(scores["returns"]) == 3 and 0 < max(scores["returns"]) <= 12


@pytest.mark.standin
@pytest.mark.long
def test_a_simulators_draws_in_evaluation_leave_a_serial_learner_alone(
    tmp_path, monkeypatch, no_pictures
):
    step = Reach.step
    monkeypatch.setattr(Reach, "step", lambda *a: (torch.rand(1, device="cuda"), step(*a))[1])
    options = SHORT | {"serial": True, "agent.shift_pixels": 2, "eval.video": False}
    few, many = (
        paceline.train(REACH, out=tmp_path / str(count), **options | {"eval.episodes": count})
        for count in (4, 8)
    )
    assert few.summary["weights_sha256"] == many.summary["weights_sha256"]


@pytest.mark.gpu
def test_a_serial_run_never_acts_on_weights_that_have_diverged(tmp_path, monkeypatch, no_pictures):
    def spoil(agent, updates):
        next(agent.acting.parameters()).data.fill_(torch.nan)

    monkeypatch.setattr(paceline.Agent, "after_update", spoil)
    with pytest.raises(paceline.RunFailedError, match="Training diverged"):
        paceline.train(REACH, out=tmp_path, serial=True, **SHORT)


@pytest.mark.gpu
def test_shared_weights_follow_an_update_that_replaces_a_tensor():
    plan = plan_of({"actor.envs": 8})
    player, learned = (Player(plan.config.agent, plan.facts.spec) for _ in range(2))
    for each in (player, learned):
        each.move_to(torch.device("cuda", 0))
    player.share_weights(learned.policy)
    weight = next(learned.policy.parameters())
    weight.data = weight.data + 1
    player.share_weights(learned.policy)
    assert torch.equal(next(player.policy.parameters()), weight)


@pytest.mark.gpu
def test_a_serial_run_leaves_a_policy_that_was_written_for_the_cpu_there(tmp_path, no_pictures):
    options = {"preset": "smoke", "serial": True, "agent": "own_agents:Counting", "frames": 8}
    options |= {"eval.video": False, "eval.device": "cpu"}
    run = paceline.train("gym:CartPole-v1", out=tmp_path / "auto", **options)
    assert run.summary["actor_device"] == "cpu"
    with pytest.raises(paceline.InputError, match=r"cannot act on cuda:0 .* actor\.device=cpu"):
        paceline.train(
            "gym:CartPole-v1", out=tmp_path / "cuda", actor={"device": "cuda"}, **options
        )


@pytest.mark.gpu
@pytest.mark.long
def test_through_ray_an_actor_has_its_share_of_the_gpu_again_after_a_kill(tmp_path):
    settings = [f"{key}={value}" for key, value in (SHORT | {"frames": 4000}).items()]
    with train(tmp_path, REACH, *settings, "eval.every_frames=2000") as command:
        command.until_updates()
        command.worker("actor").kill()
        with pytest.raises(paceline.InputError, match="its GPU was divided for --actors 1"):
            paceline.scale(tmp_path, actors=2)
        command.finish()
    result = summary(tmp_path)
    assert (result["status"], result["restarts_by_role"]) == ("finished", {"actor": 1})
    assert (result["actor_device"], result["eval_device"]) == ("cuda", "cuda")
    assert result["frames"] >= 4000 and result["eval_return"] > 0


@pytest.mark.long
def test_the_example_is_learned_through_ray(tmp_path):
    example = Path(__file__).parents[2] / "examples/batched_simulator.py"
    with Command(example, program=[sys.executable], cwd=tmp_path) as command:
        assert int(re.search(r"(\d+)%", command.finish().stdout)[1]) >= 80
    (run,) = (tmp_path / "runs").iterdir()
    assert (summary(run)["runner"], summary(run)["restarts"]) == ("ray", 0)
