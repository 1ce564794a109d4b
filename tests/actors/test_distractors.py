from itertools import combinations

import numpy as np
import pytest
from restoring import restored_from

import paceline
from paceline.runs.training import check_options
from paceline.settings.reading import parse_overrides
from paceline_actors.config import EnvConfig
from paceline_actors.distractor_names import DISTRACTORS
from paceline_actors.envs.factory import make_env, make_list
from paceline_actors.tasks import SUITES, parse_task

SMALL = {"size": 32, "render": "draft", "frame_stack": 1}
QUICK_TASKS = ("reacher_easy",)


def env_of(name, distractors=DISTRACTORS, seed=0, **settings):
    config = EnvConfig(**SMALL | settings, distractors=distractors)
    return make_env(parse_task(f"dmc:{name}"), config, seed)


def frames_of(env, seed, steps=2):
    still = np.zeros(env.action_space.shape)
    return np.array([env.reset(seed=seed)[0], *(env.step(still)[0] for _ in range(steps))])


def difference(first, second):
    return np.abs(first.astype(int) - second).mean()


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        ("None", "none"),
        ("null", "none"),
        ("[]", "none"),
        ("[none]", "none"),
        ("Colors", "colours"),
        ("[camera,colours]", "colours+camera"),
        ("camera, colour,camera", "colours+camera"),
        ("background+COLOURS+camera", "colours+camera+background"),
    ],
)
def test_spellings_and_orders_give_one_value(typed, value):
    options = parse_overrides([f"env.distractors={typed}"])
    assert check_options("dmc:walker_run", options).env.distractors == value


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("dmc:walker_run", {"distractors": "video"}, "expected none, colours, camera, background"),
        ("dmc:walker_run", {"distractors": True}, "expected none, colours"),
        ("dmc:walker_run", {"distractors": ["none", "camera"]}, "a list of lists"),
        ("dmc:walker_run", {"distractors": "camera", "pixels": False}, "to env.pixels=false"),
        *[
            (task, {"distractors": "camera"}, f"env.distractors .* means nothing to {task}")
            for task in ("atari:Pong", "metaworld:reach", "gym:Hopper-v5", "robot:arm")
        ],
        ("simulated:walker_run", {"distractors": "camera"}, "means nothing to simulated"),
    ],
)
def test_distractors_that_would_change_nothing_are_refused(task, options, message):
    with pytest.raises(paceline.InputError, match=message):
        paceline.make_env(task, **options)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in QUICK_TASKS else pytest.mark.long)
        for name in SUITES["dmc"].tasks
    ],
)
def test_physics_rewards_and_the_tasks_random_stream_stay_bit_for_bit(name):
    def play(distractors):
        facts, frames = [], []
        with env_of(name, distractors, seed=3) as env:
            for _ in range(2):
                env.reset()
                for _ in range(5):
                    frame, reward, *_ = env.step(env.action_space.sample())
                    physics, stream = env.simulator.physics, env.simulator._random.get_state()
                    looks = (physics.model.mat_rgba, physics.model.geom_rgba, physics.data.cam_xpos)
                    arrays = (physics.get_state(), physics.data.sensordata, stream[1], *looks)
                    facts.append([reward, stream[2], *(array.tobytes() for array in arrays)])
                    frames.append(frame)
        return facts, np.array(frames)

    (clean, clean_frames), (distracted, frames) = play("none"), play(DISTRACTORS)
    assert clean == distracted
    assert difference(clean_frames, frames) > 10


def test_each_kind_changes_the_images_anew_in_each_episode_and_only_the_background_moves():
    seen = {}
    for kind in ("none", *DISTRACTORS):
        with env_of("cartpole_balance", kind) as env:
            env.simulator._env.task.initialize_episode = lambda physics: None  # Nothing moves.
            seen[kind] = [frames_of(env, seed, steps=3) for seed in (1, 2, 1)]
    assert np.array_equal(*seen["none"][:2])
    for first, second in combinations(seen, 2):
        assert difference(seen[first][0], seen[second][0]) > 1
    for kind in DISTRACTORS:
        first, other, again = seen[kind]
        assert np.array_equal(first, again)
        assert difference(first, other) > 1
        assert np.array_equal(first[0], first[-1]) == (kind != "background")


@pytest.mark.parametrize("render", ["draft", pytest.param("exact", marks=pytest.mark.long)])
def test_no_pixel_depends_on_other_environments_or_on_filming(render):
    settings = {"render": render, "cameras": ["0", "1"]}
    config = EnvConfig(**SMALL | settings, distractors=DISTRACTORS)
    group = make_list(parse_task("dmc:cartpole_swingup"), config, [1, 2])
    with env_of("cartpole_swingup", "none", **settings) as clean:
        before = frames_of(clean, 1)
        group.start()
        together = [group.observations.copy()]
        for _ in range(2):
            group.traits.picture()
            group.step(np.zeros((2, 1)))
            together.append(group.observations.copy())
        assert np.array_equal(frames_of(clean, 1), before)
    group.close()
    with env_of("cartpole_swingup", **settings) as lone:
        for place, seed in enumerate([1, 2]):
            assert np.array_equal(frames_of(lone, seed), np.array(together)[:, place])
        ours, theirs = (lone.env_spec.fields.unpack(f) for f in (frames_of(lone, 1), before))
    assert len(ours) == 2
    assert all(difference(ours[camera], theirs[camera]) > 10 for camera in ours)


def test_a_video_shows_the_distractors_that_the_agent_sees():
    with env_of("finger_spin", size=256) as env:
        seen = frames_of(env, 4)[-1]
        assert np.array_equal(env.render(), seen.transpose(1, 2, 0))


@pytest.mark.parametrize(
    "name",
    [
        "walker_stand+walker_run",
        pytest.param("reach_duplo", marks=pytest.mark.long),
    ],
)
def test_an_episode_is_restored_with_its_distractors(name):
    with env_of(name, seed=1) as env, env_of(name, seed=2) as restored:
        for _ in range(2):
            env.reset()
            last = env.step(env.action_space.sample())[0]
        assert np.array_equal(restored_from(env, restored), last)
        assert np.array_equal(restored.reset()[0], env.reset()[0])
