"""The preset `fast`, whose settings follow the device and the simulator."""

from pathlib import Path

import pytest
import yaml

import paceline
from paceline.runs.training import check_options
from paceline.settings.presets import preset_settings
from paceline.settings.resolve import Layer, UserSettings
from paceline.sweeps.grid import read_sweep
from paceline_actors.tasks import parse_task


def resolved(task, **settings):
    request = UserSettings(Layer(None, {"task": task, "preset": "fast"} | settings))
    return request.resolve(discrete=task.startswith("atari:"))


@pytest.mark.parametrize("agent", ["drqv2", "sac"])
def test_one_set_of_settings_serves_every_dmc_task(agent):
    tasks = ["cartpole_swingup", "walker_walk", "quadruped_run", "humanoid_run"]
    configs = [resolved(f"dmc:{task}", **{"agent.name": agent}) for task in tasks]
    first, *others = (config.model_dump(exclude={"task"}) for config in configs)
    assert others == [first] * 3
    assert (first["env"]["max_episode_frames"], first["eval"]["episodes"]) == (None, 10)


@pytest.mark.parametrize("task", ["atari:Pong", "dmc:cheetah_run"])
def test_another_agent_is_refused_by_name(task):
    with pytest.raises(paceline.InputError, match="fast is for drqv2 and sac, not mrq"):
        resolved(task, **{"agent.name": "mrq"})


def test_the_demo_is_drqv2_with_taco_from_pixels_through_ray():
    settings = yaml.safe_load((Path(__file__).parents[2] / "examples/demo.yaml").read_text())
    config = check_options(settings.pop("task"), settings)
    assert (config.agent.name, config.aux.name, config.aux.infonce) == ("drqv2", "taco", True)
    assert config.env.pixels is not False and not config.serial


def test_a_gpu_takes_larger_batches_and_more_of_them():
    cpu, gpu = (resolved("dmc:cheetah_run", **{"learner.device": d}) for d in ("cpu", "cuda:0"))
    assert [(c.learner.batch_size, c.replay.samples_per_insert) for c in (cpu, gpu)] == [
        (128, 16),
        (512, 128),
    ]
    assert (cpu.actor.count, gpu.actor.count) == (1, "auto")


@pytest.mark.gpu
def test_a_batched_simulator_is_1024_wide_on_a_gpu_and_keeps_the_usual_discount():
    config = check_options("gym:Pendulum-v1", {"preset": "fast", "env.vectorised": True})
    assert (config.actor.count, config.actor.envs, config.agent.discount) == (1, 1024, 0.99)


def test_squints_sweep_has_its_eight_tasks_under_its_settings():
    jobs = read_sweep(Path(__file__).parents[2] / "sweeps/squint.yaml", {})
    tasks = {parse_task(job.task) for job in jobs}
    assert len(tasks) == 8 and {task.module for task in tasks} == {"envs"}
    config = resolved(jobs[0].task, **jobs[0].options)
    assert (config.agent.name, config.env.cameras) == ("sac", ["base_camera.rgb"])
    assert (config.agent.encoder, config.agent.value_max) == ("squint", 20)
    facts = {"suite": "maniskill", "device": "cuda", "simulator": "batched", "agent": "sac"}
    settings = preset_settings("fast", task="gym:envs:SO101LiftCube-v1", **facts)
    published = {"env.size": 16, "actor.envs": 1024, "agent.atoms": 101, "agent.discount": 0.9}
    assert published.items() <= settings.items()
    assert settings["replay.samples_per_insert"] / settings["learner.batch_size"] == 256 / 1024


@pytest.mark.long
@pytest.mark.parametrize("task", ["dmc:cheetah_run", "metaworld:hammer"])
@pytest.mark.parametrize(("agent", "aux"), [("drqv2", "taco"), ("sac", "simtpr")])
def test_it_trains_with_an_objective_and_its_policy_is_exported(task, agent, aux, tmp_path):
    short = {"frames": 1600, "replay.warmup_steps": 200, "env.max_episode_frames": 100}
    run = paceline.train(task, preset="fast", agent=agent, aux=aux, out=tmp_path / "run", **short)
    assert (run.summary["updates"], run.summary["restarts"]) == (25, 0)
    assert Path(paceline.export(run, out=tmp_path / "policy.pt2")["path"]).exists()
