import copy
import sys

import numpy as np
import pytest
from runs import Command

import paceline


def observation(episode, step):
    return {"at": np.array([episode, step]), "noise": np.float64(episode + step / 7)}


def play(writer, episode, steps, terminated):
    writer.reset(observation(episode, 0))
    for step in range(1, steps + 1):
        last = step == steps
        flags = (last and terminated is True, last and terminated is False)
        writer.add([step, -step], float(step), observation(episode, step), *flags)


def test_samples_are_the_steps_that_were_added():
    options = {"shards": 3, "n_step": 3, "discount": 0.5, "frame_stack": 2, "capacity": 1000}
    replay = paceline.Replay(observation(0, 0), np.zeros(2, np.int16), **options)
    episodes = [(40, True), (5, None), (2, False), (70, False)]  # None: abandoned.
    for number, episode in enumerate(episodes):
        play(replay, number, *episode)
    assert len(replay) == 117
    sample = replay.sample(600)
    for row, (number, step) in enumerate(sample.observations["at"][:, -1]):
        steps, terminated = episodes[number]
        taken = min(3, steps - step)
        assert sample.observations["at"][row, 0, 1] == max(step - 1, 0)
        assert sample.next_observations["noise"][row, -1] == number + (step + taken) / 7
        assert sample.actions[row].tolist() == [step + 1, -step - 1]
        assert sample.returns[row] == sum(0.5**k * (step + 1 + k) for k in range(taken))
        assert sample.discounts[row] == (0 if terminated and step + taken == steps else 0.5**taken)
    assert len(np.unique(sample.keys, axis=0)) == 117 and sample.actions.dtype == np.int16


def test_draws_and_weights_follow_the_priorities_across_shards():
    replay = paceline.Replay(
        observation(0, 0), np.zeros(2), shards=2, priority_exponent=0.5, capacity=500
    )
    for number in range(2):
        play(replay, number, 1, True)
    sample = replay.sample(8)
    replay.update_priorities(sample.keys, np.where(sample.observations["at"][:, 0], 81, 1))
    sample = replay.sample(1000, importance_exponent=0.5)
    is_favoured = sample.observations["at"][:, 0] == 1
    assert is_favoured.mean() == pytest.approx(0.9, abs=0.002)
    assert sample.weights == pytest.approx(np.where(is_favoured, 1 / 3, 1))


def test_misuse_is_named():
    replay = paceline.Replay(observation(0, 0), np.zeros(2), capacity=100)
    with pytest.raises(paceline.InputError, match="Nothing can be drawn"):
        replay.sample(1)
    with pytest.raises(paceline.InputError, match="reset"):
        replay.add([0, 0], 0, observation(0, 0), False)
    with pytest.raises(paceline.InputError, match="as at, and was given float64"):
        replay.reset(observation(0.5, 0))
    twin = copy.copy(writer := replay.writer())
    play(writer, 0, 2, True)
    with pytest.raises(paceline.InputError, match="Two copies"):
        play(twin, 1, 2, True)


def test_ray_tasks_write_to_shards_on_ray(tmp_path):
    (tmp_path / "script.py").write_text("""
import numpy as np, paceline

def collect(writer, value):
    writer.reset(np.float32([value]))
    for step in range(50):
        writer.add(1, value, np.float32([value]), step == 49)

with paceline.local_ray():
    import ray
    replay = paceline.Replay(np.float32([0]), 0, shards=2, capacity=1000, on_ray=True)
    ray.get([ray.remote(collect).remote(replay.writer(), value) for value in (3, 4)])
    sample = replay.sample(64)
    assert (sample.returns == sample.observations[:, 0]).all()
    print(len(replay), *np.unique(sample.returns), *np.unique(sample.keys[:, 0]))
""")
    with Command("script.py", program=[sys.executable], cwd=tmp_path) as command:
        assert command.finish().stdout.split() == ["100", "3.0", "4.0", "0", "1"]


@pytest.mark.parametrize(
    "action",
    [
        np.int64([2**24 + 1, -(2**62) - 1]),
        np.uint8([[255], [0]]),
        np.int64(2**53 + 1),
        np.bool_([1, 0]),
    ],
)
def test_whole_actions_come_back_exactly(action):
    replay = paceline.Replay(np.uint8([0]), action, capacity=200)
    replay.reset(np.uint8([0]))
    replay.add(action, 0, np.uint8([1]), True)
    (found,) = replay.sample(1).actions
    assert found.dtype == action.dtype and np.array_equal(found, action)


def test_a_number_that_its_type_cannot_hold_is_refused():
    replay = paceline.Replay(np.int8([0]), np.int8([0]), capacity=200)
    with pytest.raises(paceline.InputError, match="that int8 cannot hold"):
        replay.reset([300])
    replay.reset([1])
    for action in ([300], [0.5]):
        with pytest.raises(paceline.InputError, match="whole numbers that int8 holds"):
            replay.add(action, 0, [1], False)


def counting_replay(**options):
    """One episode of ten steps, whose observations, rewards and columns count them."""
    replay = paceline.Replay(np.float32(0), 0, shards=2, priority_exponent=0, **options)
    replay.reset(0.0)
    for step in range(10):
        replay.add(step, step, step + 1.0, step == 9, columns={"state": [step, -step]})
    return replay


def test_columns_are_stored_written_and_averaged():
    columns = {"state": paceline.Column((2,), writable=True), "spare": paceline.Column(fill=7)}
    statistics = {"size": paceline.Statistic("state", "mean_absolute")}
    replay = counting_replay(columns=columns, statistics=statistics, n_step=3)
    sample = replay.sample(10)
    assert sample.columns["state"].tolist() == [[t, -t] for t in sample.observations]
    assert (sample.columns["spare"].tolist(), replay.statistic("size")) == ([7] * 10, 4.5)
    replay.update_column(sample.keys, "state", 2 * sample.columns["state"])
    assert replay.statistic("size") == 9
    for name, words in (("spare", "writable"), ("state", "shape")):
        with pytest.raises(paceline.InputError, match=words):
            replay.update_column(sample.keys, name, np.zeros(10))


def test_sequences_come_with_their_burn_in_and_first_state():
    columns = {"state": paceline.Column((2,), every_steps=4, writable=True)}
    replay = counting_replay(columns=columns, sequence=paceline.Window.sequence(4, 4))
    drawn = replay.sample_sequences(3)
    steps = np.array([[0], [4], [8]]) + np.arange(-4, 5)
    assert drawn.observations.tolist() == steps.clip(0, 10).tolist()
    assert drawn.mask.tolist() == ((steps >= 0) & (steps < 10))[:, :-1].tolist()
    assert drawn.actions.tolist() == drawn.rewards.tolist() == (steps[:, :-1] * drawn.mask).tolist()
    assert drawn.columns["state"][..., 0].tolist() == [[0, 0], [0, 4], [4, 8]]
    replay.update_column(drawn.keys, "state", drawn.columns["state"] + 1)
    assert replay.sample_sequences(3).columns["state"][..., 0].tolist() == [[0, 1], [1, 5], [5, 9]]
    with pytest.raises(paceline.InputError, match="sample_sequences"):
        replay.sample(3)
