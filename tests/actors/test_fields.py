import gymnasium
import numpy as np
import pytest
from field_envs import INSTRUCTIONS, Robot
from gymnasium import spaces
from gymnasium.wrappers import AddRenderObservation

import paceline
from paceline_actors.envs.gym_actions import action_range
from paceline_actors.envs.gym_observations import Leaf
from paceline_base.errors import EnvError

ROBOT = "gym:field_envs:Robot"


def test_each_field_arrives_whole_and_stacked():
    with paceline.make_env(ROBOT, frame_stack=2, size=24) as env:
        env.reset(seed=0)
        observation = env.step(np.zeros(2))[0]
    shapes = {name: np.shape(value) for name, value in observation.items()}
    assert shapes == {
        "wrist": (6, 24, 24),
        "front": (6, 24, 48),
        "depth": (2, 24, 24),
        "arm.angles": (6,),
        "arm.grip": (6,),
        "instruction": (),
    }
    assert observation["wrist"][:, 0, 0].tolist() == [1, 1, 1, 2, 2, 2]
    assert observation["front"][:, 5, 40].tolist() == [101] * 3 + [102] * 3
    assert observation["depth"][:, 3, 3].tolist() == np.float32([0.1, 1.1]).tolist()
    assert 1e20 < observation["depth"][0, 0, 0] < np.inf
    assert observation["arm.angles"].tolist() == [0, 1000.5, -3, 1, 1000.5, -3]
    assert observation["arm.grip"].tolist() == [1, 0, 0, 0, 1, 0]
    assert observation["instruction"] == INSTRUCTIONS[1]


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        ({"arm": {"grip": 0}}, "lacks arm.angles"),
        ({"arm": {"angles": [0, np.nan, 0], "grip": 0}}, "arm.angles with a number that is not"),
        ({"arm": {"angles": [0, 0, 0], "grip": 3}}, "not in Discrete"),
        ({"arm": {"angles": [0, 0], "grip": 0}}, "declares shape"),
        ({"depth": np.full((24, 24), np.nan)}, "depth with a number that is not"),
        ({"wrist": np.zeros((24, 24, 3))}, "type uint8"),
        ({"instruction": "x" * 81}, "81 bytes, where 80 fit"),
        ({"instruction": 3}, "not text"),
    ],
)
def test_a_field_that_breaks_its_space_is_named(spoil, words):
    with pytest.raises(EnvError, match=words):
        paceline.make_env(ROBOT, kwargs={"spoil": spoil}).reset()


@pytest.mark.parametrize(
    ("shape", "dtype", "expected"),
    [
        ((5, 5), np.float32, None),
        ((5, 5), np.uint8, (5, 5, 1)),
        ((32, 48), np.uint16, (32, 48, 1)),
        ((32, 48, 4), np.float32, (32, 48, 4)),
        ((4, 84, 84), np.uint8, (84, 84, 4)),
        ((3, 64, 32), np.uint8, (64, 32, 3)),
    ],
)
def test_images_are_told_from_tables(shape, dtype, expected):
    assert Leaf((), spaces.Box(0, 9, shape, dtype)).image_shape == expected


@pytest.mark.parametrize(("kind", "count"), [("multi", 6), ("binary", 8)])
def test_few_combinations_are_each_one_discrete_action(kind, count):
    space = Robot(kind).action_space
    actions = action_range(space, ROBOT)
    every = [actions.env_action(np.array(index)) for index in range(actions.size)]
    assert actions.discrete and len({tuple(action) for action in every}) == len(every) == count
    assert all(space.contains(action) for action in every)


def test_many_buttons_are_each_pressed_by_a_positive_number():
    actions = action_range(spaces.MultiBinary(12), ROBOT)
    assert (actions.discrete, actions.size) == (False, 12)
    assert actions.env_action(np.linspace(-1, 1, 12)).tolist() == [0] * 6 + [1] * 6


def test_a_wide_image_keeps_its_shape_on_request():
    squashed, kept = (
        paceline.make_env("gym:field_envs:Wide", size=20, frame_stack=1, keep_aspect=keep)
        for keep in (None, True)
    )
    assert (
        squashed.reset()[0].shape == (3, 20, 20) and "keep_aspect" in squashed.simulator.warnings[0]
    )
    assert kept.reset()[0].shape == (3, 20, 60) and not kept.simulator.warnings


def test_rendered_frames_need_no_wrapper():
    options = {"pixels": True, "size": 32, "frame_stack": 1, "kwargs": {"width": 32, "height": 32}}
    with paceline.make_env("gym:InvertedPendulum-v5", proprio=True, **options) as env:
        observation = env.reset(seed=3)[0]
    theirs = gymnasium.make("InvertedPendulum-v5", render_mode="rgb_array", width=32, height=32)
    theirs.reset(seed=0)  # Its camera is aimed once, at the first state that it renders.
    with AddRenderObservation(theirs, render_only=False) as wrapped:
        expected = wrapped.reset(seed=3)[0]
    assert np.array_equal(observation["pixels"], expected["pixels"].transpose(2, 0, 1))
    assert np.array_equal(observation["state"], np.float32(expected["state"]))


def test_dmc_offers_cameras_proprioception_and_its_state():
    def first(**options):
        with paceline.make_env(
            "dmc:walker_walk", size=32, frame_stack=1, render="draft", **options
        ) as env:
            return env.reset(seed=1)[0], env.unwrapped.simulator.physics.data.qpos.copy()

    (both, angles), (usual, _) = first(cameras="side,1", proprio=True), first()
    assert both.keys() == {"side", "back", "proprio"}
    assert np.array_equal(both["side"], usual) and not np.array_equal(both["back"], usual)
    # An actuator's length is its joint's angle times its gear.
    assert both["proprio"][:6] == pytest.approx(angles[3:] * [100, 50, 20, 100, 50, 20], rel=1e-5)
    assert first(pixels=False)[0].shape == (24,)
    with pytest.raises(paceline.InputError, match="This task has side, back"):
        first(cameras=["top"])


def test_each_episode_of_a_group_is_its_own_tasks():
    with paceline.make_env("metaworld:MT10", pixels=False, frame_stack=1) as group:
        observation = group.reset(seed=4, options={"task": 3})[0]
        drawn = {group.reset(seed=seed)[0]["task"].argmax() for seed in range(4)}
    with paceline.make_env("metaworld:door-open", pixels=False, frame_stack=1) as single:
        assert np.array_equal(observation["vector"], single.reset(seed=4)[0])
    assert observation["task"].tolist() == [0, 0, 0, 1] + [0] * 6 and len(drawn) > 1


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("atari:Pong", {"pixels": False}),
        (ROBOT, {"cameras": ["wrist"]}),
        (ROBOT, {"proprio": True}),
    ],
)
def test_a_setting_that_would_change_nothing_is_refused(task, options):
    with pytest.raises(paceline.InputError, match="means nothing to"):
        paceline.make_env(task, **options)
