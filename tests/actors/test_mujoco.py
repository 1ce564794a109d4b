import subprocess
import sys

import numpy as np
import pytest
from restoring import restored_from

import paceline
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env, make_list
from paceline_actors.gl import prepare_gl
from paceline_actors.tasks import DMC_TASKS, SUITES, parse_task

prepare_gl()


def newest(observation):
    return observation[-3:].transpose(1, 2, 0)


def test_the_task_lists_are_the_simulators_own():
    from dm_control import suite
    from metaworld.env_dict import ALL_V3_ENVIRONMENTS

    assert set(DMC_TASKS.values()) == set(suite.ALL_TASKS)
    assert {f"{name}-v3" for name in SUITES["metaworld"].tasks} == set(ALL_V3_ENVIRONMENTS)


@pytest.mark.parametrize(
    ("name", "camera"), [("walker_run", 0), ("cup_catch", 0), ("quadruped_escape", 2)]
)
def test_exact_dmc_is_the_stock_environment_pixel_for_pixel(name, camera):
    from dm_control import suite
    from dm_control.suite.wrappers import action_scale

    stock = action_scale.Wrapper(suite.load(*DMC_TASKS[name], task_kwargs={"random": 5}), -1.0, 1.0)
    stock.reset()
    frames, rewards = [stock.physics.render(84, 84, camera)], []
    actions = np.random.default_rng(0).uniform(-1, 1, (3, *stock.action_spec().shape)).astype("f")
    for action in actions:
        rewards.append(sum(stock.step(action).reward for _ in range(2)))
        frames.append(stock.physics.render(84, 84, camera))
    stock.physics.free()

    with paceline.make_env(f"dmc:{name}", seed=5) as env:
        observation, _ = env.reset()
        assert np.array_equal(observation, np.tile(frames[0].transpose(2, 0, 1), (3, 1, 1)))
        for action, reward in zip(actions, rewards, strict=True):
            observation, ours, *_ = env.step(action)
            assert ours == pytest.approx(reward)
    assert np.array_equal(observation, np.concatenate(frames[1:], 2).transpose(2, 0, 1))


def test_reach_duplo_is_the_vision_tasks_front_camera():
    from dm_control import manipulation

    stock = manipulation.load("reach_duplo_vision", seed=3)
    stock.random_state.seed(3)
    frames = [stock.reset().observation["front_close"][0]]
    spec = stock.action_spec()
    frames.append([stock.step(spec.maximum) for _ in range(2)][-1].observation["front_close"][0])
    stock.physics.free()
    with paceline.make_env("dmc:reach_duplo", seed=3) as env:
        assert np.array_equal(newest(env.reset()[0]), frames[0])
        assert np.array_equal(newest(env.step(np.ones(9))[0]), frames[1])


def test_exact_meta_world_is_the_stock_renderer_turned_upright():
    from gymnasium.envs.mujoco.mujoco_rendering import MujocoRenderer

    with paceline.make_env("metaworld:hammer", seed=0) as env:
        observation, _ = env.reset()
        inner = env.simulator.env
        stock = MujocoRenderer(inner.model, inner.data, width=84, height=84, camera_name="corner2")
        image = stock.render("rgb_array")
        stock.viewer.con.free()
        stock.close()
        up = inner.data.camera("corner2").xmat.reshape(3, 3)[:, 1]
    assert up[2] < 0  # The camera's own "up" points at the floor.
    assert np.array_equal(newest(observation), np.rot90(image, 2))
    assert not observation[:-3].any()


@pytest.mark.parametrize("task", ["dmc:cartpole_balance", "metaworld:hammer"])
def test_cheaper_rendering_stays_close_to_exact(task):
    frames = {}
    for quality in ("exact", "fast", "draft"):
        with paceline.make_env(task, seed=0, render=quality) as env:
            frames[quality] = newest(env.reset()[0]).astype(float)
    assert abs(frames["fast"] - frames["exact"]).mean() < 0.5
    assert 0.5 < abs(frames["draft"] - frames["exact"]).mean() < 12


@pytest.mark.parametrize("task", ["dmc:cartpole_balance", "metaworld:hammer"])
def test_a_supersampled_frame_is_the_mean_of_a_larger_ones_squares(task):
    frames = []
    for size, supersample in ((16, 3), (48, 1)):
        options = {"size": size, "supersample": supersample, "render": "draft", "frame_stack": 1}
        with paceline.make_env(task, seed=0, **options) as env:
            frames.append(env.reset()[0])
    assert abs(frames[0] - frames[1].reshape(3, 16, 3, 16, 3).mean((2, 4))).max() <= 0.5


def test_the_benchmarks_stock_renderer_is_untouched_by_a_cheap_camera_beside_it():
    from paceline.bench.rendering import _stock

    with paceline.make_env("dmc:walker_run", seed=0) as env:
        exact = newest(env.reset()[0])
    with paceline.make_env("dmc:walker_run", seed=0, render="draft") as env:
        env.reset()
        render, _ = _stock("dmc:walker_run", env.simulator)
        for _ in range(2):
            assert np.array_equal(render(), exact)
            env.simulator.observe()


def test_cheaper_rendering_leaves_the_model_and_the_physics_alone():
    seen = []
    for quality in ("exact", "draft"):
        with paceline.make_env("metaworld:hammer", seed=0, render=quality, size=24) as env:
            env.reset()
            rewards = [env.step(np.full(4, 0.5))[1] for _ in range(3)]
            inner = env.simulator.env
            seen.append([rewards, *map(np.copy, (inner.data.qpos, inner.model.mesh_face))])
    assert all(map(np.array_equal, *seen))


def test_environments_in_one_process_do_not_disturb_each_other():
    def make(name):
        return paceline.make_env(f"metaworld:{name}", seed=1, render="draft")

    with make("hammer") as env:
        alone = [env.reset()[0], env.step(np.ones(4))[0]]
    with make("hammer") as env:
        together = [env.reset()[0]]
        with make("soccer") as other:
            other.reset()
        make("door-open").reset()  # Left to the garbage collector.
        together.append(env.step(np.ones(4))[0])
    assert np.array_equal(alone, together)


@pytest.mark.parametrize(
    ("task", "settings"),
    [
        ("dmc:cheetah_run", {}),
        ("dmc:quadruped_escape", {"render": "fast"}),  # Each environment has its own terrain.
        ("metaworld:hammer", {"render": "draft", "cameras": ["corner2", "topview"], "size": 31}),
        # Eight tiles fill a sheet.
        pytest.param(
            "metaworld:reach+hammer", {"render": "draft", "size": 480}, marks=pytest.mark.long
        ),
    ],
)
def test_an_actors_frames_share_a_context_and_a_read_back_and_equal_lone_ones(task, settings):
    config, count = EnvConfig(**settings), 9 if settings.get("size") == 480 else 3
    envs = make_list(parse_task(task), config, range(count))
    actions = np.random.default_rng(0).uniform(-1, 1, (count, envs.env_spec.action_size))
    envs.start()
    envs.start_evaluation([None if index == 1 else index for index in range(count)])
    from paceline_actors.envs.canvas import Canvas

    canvas = Canvas.acquire()
    before = canvas.read_backs
    envs.step(actions)
    together = envs.observations
    assert canvas.read_backs - before == (2 if count == 9 else 1)
    canvas.release()
    envs.close()
    for index in (0, 1, count - 1):
        with make_env(parse_task(task), config, index) as alone:
            for _ in range(2 if index == 1 else 1):
                alone.reset()
            assert np.array_equal(alone.step(actions[index])[0], together[index])
    assert not np.array_equal(together[0], together[1])


def test_meta_world_goals_follow_the_seed_and_change_each_episode():
    def goals(seed):
        with paceline.make_env("metaworld:reach", seed=seed, render="draft") as env:
            return [(env.reset(), *env.simulator.env._target_pos)[1:] for _ in range(3)]

    assert goals(1) == goals(1)
    assert len({*goals(1), *goals(2)}) == 6


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n == "reach" else [pytest.mark.long])
        for n in SUITES["metaworld"].tasks
    ],
)
def test_meta_worlds_expert_solves_its_task(name):
    """In `reach` it needs the goal, which Meta-World hides from the state unless told otherwise."""

    def succeeds(simulator, seed):
        simulator.reset(seed, True)
        outcomes = (simulator.advance(simulator.expert_action(), 0) for _ in range(500))
        return any(outcome.info["success"] for outcome in outcomes)

    with paceline.make_env(f"metaworld:{name}") as env:
        assert any(succeeds(env.simulator, seed) for seed in range(3))


def test_meta_world_success_is_latched_and_does_not_end_the_episode():
    with paceline.make_env("metaworld:reach", seed=0, render="draft", size=8) as env:
        env.reset()
        inner, successes, truncated = env.simulator.env, [], False
        while not truncated:
            toward = np.append(10 * (inner._target_pos - inner.tcp_center), 0)
            _, _, terminated, truncated, info = env.step(
                toward if len(successes) < 100 else -np.ones(4)
            )
            successes.append(info["success"])
            assert not terminated
        assert np.linalg.norm(inner._target_pos - inner.tcp_center) > 0.1
        assert len(successes) == 250
        assert successes == sorted(successes)
        assert (successes[0], successes[-1]) == (False, True)
        env.reset()
        assert not env.step(np.zeros(4))[4]["success"]


@pytest.mark.parametrize(("name", "steps"), [("cartpole_balance", 500), ("reach_duplo", 125)])
def test_dmc_time_limits_truncate(name, steps):
    with paceline.make_env(f"dmc:{name}", seed=0, render="draft", size=8) as env:
        env.reset()
        ends = [env.step(np.zeros(env.action_space.shape))[2:4] for _ in range(steps)]
    assert ends == [(False, False)] * (steps - 1) + [(False, True)]


QUICK = ["dmc:lqr_lqr_2_1", "dmc:reacher_hard", "dmc:reach_duplo", "metaworld:pick-place"]
EVERY = [f"{suite}:{name}" for suite in ("dmc", "metaworld") for name in SUITES[suite].tasks]


@pytest.mark.parametrize(
    "task",
    [task if task in QUICK else pytest.param(task, marks=pytest.mark.long) for task in EVERY],
)
def test_a_task_runs_and_its_state_restores_in_a_later_episode(task):
    with paceline.make_env(task, seed=0, render="draft", size=48) as env:
        for _ in range(3):
            env.reset()
            for _ in range(3):
                observation = env.step(env.action_space.sample())[0]
        assert observation in env.observation_space
        assert observation[-3:].std() > 1
        with paceline.make_env(task, render="draft", size=48) as again:
            assert np.array_equal(restored_from(env, again), observation)
            action = env.action_space.sample()
            expected, result = env.step(action), again.step(action)
    assert np.array_equal(result[0], expected[0])
    assert result[1] == expected[1]


@pytest.mark.parametrize("backend", ["egl", "osmesa"])
def test_each_back_end_renders_and_exits_in_silence(backend, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", backend)
    monkeypatch.delenv("PYOPENGL_PLATFORM", raising=False)
    code = (
        "import paceline; env = paceline.make_env('dmc:cup_catch'); print(env.reset()[0].std() > 1)"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "True\n", "")


def test_a_script_that_imports_mujoco_first_still_renders(monkeypatch):
    for name in ("MUJOCO_GL", "PYOPENGL_PLATFORM", "DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    code = "import mujoco, paceline; print(paceline.make_env('dmc:cup_catch').reset()[0].std() > 1)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "True\n"


def test_a_back_end_that_does_not_work_is_named_with_the_fix(monkeypatch):
    from paceline_actors.gl import probe_gl

    monkeypatch.setenv("MUJOCO_GL", "vulkan")
    with pytest.raises(paceline.InputError, match=r"vulkan.*Unset MUJOCO_GL.*apt-get install"):
        probe_gl.__wrapped__()
