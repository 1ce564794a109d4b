"""LIBERO, from where scripts/robot-test-tools.sh puts it."""

import os
import sys

import numpy as np
import pytest
from runs import Command, eval_rows

import paceline
from paceline_actors.envs.libero_names import published_instruction
from paceline_actors.tasks import parse_task
from paceline_replay.datasets.store import Dataset

TASK = "libero:libero_goal/0"


@pytest.fixture
def libero(monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(folder := f"{sys.prefix}/robots/libero")
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    monkeypatch.setenv("LIBERO_CONFIG_PATH", str(tmp_path.parent / "libero"))


def test_tasks_are_named_as_libero_and_its_users_name_them():
    assert str(parse_task("libero:goal/0")) == str(parse_task("LIBERO:Libero-Goal/0")) == TASK
    assert len(parse_task("libero:90").members) == 90
    with pytest.raises(paceline.InputError, match="Unknown task"):
        parse_task("libero:libero_10/10")


def test_an_instruction_is_the_tasks_name_without_its_scene():
    assert published_instruction("KITCHEN_SCENE10_close_the_drawer") == "close the drawer"
    assert published_instruction("LIVING_ROOM_SCENE2_pick_up_the_milk") == "pick up the milk"
    assert published_instruction("turn_on_the_stove") == "turn on the stove"


@pytest.mark.long
@pytest.mark.usefixtures("libero")
def test_all_130_instructions_are_the_benchmarks_own():
    from libero.libero import benchmark

    suites = ("libero_spatial", "libero_object", "libero_goal", "libero_10", "libero_90")
    tasks = [task for suite in suites for task in benchmark.get_benchmark(suite)().tasks]
    assert len(tasks) == 130
    assert [published_instruction(task.name) for task in tasks] == [t.language for t in tasks]


@pytest.mark.long
@pytest.mark.usefixtures("libero")
def test_data_of_an_earlier_format_keeps_its_sentence_in_evaluation():
    with paceline.make_env(TASK, size=48, render="draft", bddl_instruction=True) as env:
        assert env.reset()[0]["instruction"].lower() == "open the middle layer of the drawer"


@pytest.mark.long
@pytest.mark.usefixtures("libero")
def test_episodes_start_from_the_fixed_states_and_end_in_success():
    with paceline.make_env(TASK, size=48, render="draft") as env:
        starts = [env.reset(seed=s, options={"start": n})[0] for s, n in [(1, 0), (1, 1), (2, 0)]]
        assert starts[0]["instruction"] == "open the middle drawer of the cabinet"
        assert starts[0]["proprio"].shape == (9,)
        for camera in ("agentview", "robot0_eye_in_hand"):
            assert np.array_equal(starts[0][camera], starts[2][camera])
            assert not np.array_equal(starts[0][camera], starts[1][camera])
        assert env.step(np.zeros(7))[1:3] == (0, False)
        env.unwrapped.simulator.env.sim.data.set_joint_qpos("wooden_cabinet_1_middle_level", -0.16)
        _, reward, terminated, _, info = env.step(np.zeros(7))
        assert (reward, terminated, info["success"]) == (1, True, True)


RECORD = """
import json, sys, h5py, numpy as np
from paceline_actors.gl import prepare_gl
prepare_gl()
from libero.libero import benchmark
from libero.libero.envs import OffScreenRenderEnv
tasks = benchmark.get_benchmark("libero_goal")()
env = OffScreenRenderEnv(bddl_file_name=tasks.get_task_bddl_file_path(0), hard_reset=False)
np.random.set_bit_generator(np.random.MT19937(0))  # It places the furniture.
env.reset(), env.set_init_state(tasks.get_task_init_states(0)[0])
actions = np.vstack([np.zeros((5, 7)), np.tile([1, -1, 0.5, 0, 0, 0.3, 1], (5, 1))])
seen = [env.step(action)[0] for action in actions][4:]
keys = {"agentview_rgb": "agentview_image", "eye_in_hand_rgb": "robot0_eye_in_hand_image"}
keys |= {"joint_states": "robot0_joint_pos", "gripper_states": "robot0_gripper_qpos"}
with h5py.File(f"{sys.argv[1]}/{tasks.get_task(0).name}_demo.hdf5", "w") as file:
    file["data/demo_0/actions"], file["data/demo_0/rewards"] = actions[4:], np.zeros(6)
    for stored, key in keys.items():
        file[f"data/demo_0/obs/{stored}"] = [step[key] for step in seen]
    problem = {"language_instruction": env.language_instruction}
    file["data"].attrs["problem_info"] = json.dumps(problem)
"""


@pytest.mark.long
@pytest.mark.usefixtures("libero")
def test_a_recording_by_libero_itself_plays_again_here_and_is_cloned(tmp_path):
    with Command("-c", RECORD, tmp_path, program=[sys.executable]) as recording:
        recording.finish()
    (file,) = tmp_path.glob("*.hdf5")
    with pytest.raises(paceline.InputError, match="has no .*_demo.hdf5"):  # noqa: RUF043
        paceline.import_data(file, task="libero:goal/1", out=tmp_path / "wrong")
    dataset = Dataset(paceline.import_data(file, task=TASK, out=tmp_path / "data")["path"])
    episode, spec = dataset.episode(dataset.entries[0]), dataset.tasks[TASK].spec
    recorded = spec.fields.unpack(episode.pixels(spec))
    with paceline.make_env(TASK) as env:
        played = [
            env.reset(options={"start": 0})[0],
            *(env.step(a)[0] for a in episode.actions[1:]),
        ]
    assert np.abs([step["proprio"] for step in played] - recorded["proprio"]).max() < 1e-5
    assert played[0]["instruction"] == spec.fields["instruction"].decode(recorded["instruction"][0])
    for camera in spec.fields.images:
        images = np.array([step[camera] for step in played], int)
        errors = np.abs(images - recorded[camera]).mean((1, 2, 3))
        a_step_apart = np.abs(images[1:] - recorded[camera][:-1]).mean()
        # A camera that moves differs a little more than one at rest.
        assert errors[0] < 0.5 and errors.mean() < a_step_apart / 3, (camera, errors, a_step_apart)

    small = {"updates": 2, "learner.batch_size": 2, "learner.rank_states": 2, "preset": "paper"}
    encoder = paceline.pretrain(
        dataset.path,
        objective="premier-taco",
        out=tmp_path / "encoder",
        **small,
        **{"agent.encoder": "resnet-film"},
    )
    short = {"eval.episodes": 2, "env.max_episode_frames": 3}
    run = paceline.imitate(
        dataset.path, agent="bc-transformer", encoder=encoder, out=tmp_path / "run", **small | short
    )
    assert len(eval_rows(run.path)) == 2 and run.summary["eval_success"] == 0
