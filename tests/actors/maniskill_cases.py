"""`maniskill:` tasks, against the real ManiSkill on the CPU.

`test_simulator_packages.py` runs these in a process of their own, since conda-forge's Vulkan driver
cannot be loaded once another test has loaded the system's Mesa.
"""

from contextlib import closing

import gymnasium
import numpy as np
import pytest

from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_list
from paceline_actors.tasks import parse_task
from paceline_base.errors import InputError

PUSH = np.full((1, 8), 0.25, np.float32)  # Scaling it to the task's range rounds nothing.


def task(name="PickCube-v1", **env):
    config = EnvConfig(**{"action_repeat": 1, "frame_stack": 1, "pixels": False} | env)
    return closing(make_list(parse_task(f"maniskill:{name}"), config, [0]))


def test_an_episode_is_maniskills_own_to_its_true_last_observation():
    with task() as envs:
        envs.start_evaluation([7])
        episode = [envs.step(PUSH) for _ in range(50)]
    own = gymnasium.make("PickCube-v1", obs_mode="state", render_backend="cpu")
    own.reset(seed=7, options={"reconfigure": True})
    for steps in episode:
        state, reward, _, truncated, info = own.step(PUSH)
        assert np.array_equal(envs.env_spec.fields.unpack(steps.frames), state.numpy())
        assert (steps.rewards[0], steps.truncated[0]) == (reward.item(), truncated.item())
        assert steps.success[0] == info["success"].item() and steps.has_frame[0]
    own.close()
    assert steps.truncated[0] and not np.array_equal(steps.first_frames, steps.frames)


@pytest.mark.parametrize(("rule", "success"), [(None, 1), ("last", 0)])
def test_success_counts_at_any_step_and_does_not_end_the_episode(rule, success, monkeypatch):
    with task(max_episode_frames=3, success=rule) as envs:
        from mani_skill.envs.tasks import PickCubeEnv

        evaluate = PickCubeEnv.evaluate
        monkeypatch.setattr(
            PickCubeEnv, "evaluate", lambda env: evaluate(env) | {"success": env.elapsed_steps == 1}
        )
        envs.start()
        first, _, last = (envs.step(PUSH) for _ in range(3))
    assert first.success[0] == 1 and not first.terminated[0]
    assert last.success[0] == success and last.truncated[0]


def test_later_episodes_differ_and_leave_torchs_generator_alone():
    import torch

    def first_states():
        with task(max_episode_frames=1) as envs:
            envs.start()
            before = torch.get_rng_state()
            states = [envs.step(PUSH).first_frames.tobytes() for _ in range(3)]
            assert torch.equal(before, torch.get_rng_state())
            return states

    assert (states := first_states()) == first_states() and len(set(states)) == 3


def test_a_video_of_states_shows_the_scene():
    with task(kwargs={"human_render_camera_configs": {"width": 48, "height": 32}}) as envs:
        picture = envs.picture(envs.start()[0])
    assert picture.shape == (32, 48, 3) and picture.dtype == np.uint8 and picture.std() > 10


def test_pixels_are_the_cameras_images_and_the_state_beside_them():
    with task(pixels=None, size=32, max_episode_frames=1) as envs:
        envs.start()
        steps, fields = envs.step(PUSH), envs.env_spec.fields
    last, first = fields.unpack(steps.frames), fields.unpack(steps.first_frames)
    assert {name: value.shape[1:] for name, value in last.items()} == {
        "base_camera.rgb": (3, 32, 32),
        "state": (29,),
    }
    assert last["base_camera.rgb"].std() > 10
    assert all(not np.array_equal(last[name], first[name]) for name in last)


def test_a_users_module_registers_a_task_and_cameras_choose_its_images(tmp_path, monkeypatch):
    (tmp_path / "own_tasks.py").write_text(
        "from mani_skill.envs.tasks import PickCubeEnv\n"
        "from mani_skill.utils.registration import register_env\n"
        "register_env('OwnCube-v1', max_episode_steps=5)(type('Own', (PickCubeEnv,), {}))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    env = {"pixels": None, "size": 16, "kwargs": {"obs_mode": "rgb+segmentation"}}
    with task("own_tasks:OwnCube-v1", cameras=["base_camera.rgb"], **env) as envs:
        assert list(envs.env_spec.fields) == ["base_camera.rgb", "state"]
    with pytest.raises(InputError, match=r"no image 'wrist'. This task has .*base_camera.rgb"):
        task("own_tasks:OwnCube-v1", cameras=["wrist"], **env)


@pytest.mark.parametrize(
    ("name", "env", "message"),
    [
        ("pick_cube", {}, "Did you mean maniskill:PickCube-v1"),
        ("PickCube-v1", {"action_repeat": 2}, "cannot take env.action_repeat=2"),
        ("PickCube-v1", {"kwargs": {"sim_backend": "auto"}}, "physx_cpu or physx_cuda"),
        ("PickSingleYCB-v1", {}, "download_asset PickSingleYCB-v1"),
    ],
)
def test_a_refusal_names_its_fix(name, env, message, monkeypatch):
    monkeypatch.delenv("MS_SKIP_ASSET_DOWNLOAD_PROMPT", raising=False)
    with pytest.raises(InputError, match=message):
        task(name, **env)
