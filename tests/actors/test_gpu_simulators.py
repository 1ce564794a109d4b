"""A simulator whose tensors are on a GPU, against the same simulator on the host."""

import subprocess
import sys
from dataclasses import asdict

import numpy as np
import pytest
import torch
import vector_envs
from gymnasium import spaces

from paceline_actors.config import EnvConfig
from paceline_actors.envs.arrays import download
from paceline_actors.envs.factory import make_list
from paceline_actors.envs.resizing import to_frames
from paceline_actors.envs.simulator import to_frame
from paceline_actors.tasks import parse_task
from paceline_base.errors import EnvError
from paceline_replay.fields import Image

ENVS = 5
MANY_FIELDS = spaces.Dict(
    rgb=spaces.Box(0, 255, (3, 16, 16), np.uint8),
    depth=spaces.Box(0, 9, (16, 16), np.float32),
    joints=spaces.Box(-1, 1, (2, 3), np.float64),
    alone=spaces.Box(-1, 1, (1,), np.float16),
    gear=spaces.Discrete(3, start=-1),
    dials=spaces.MultiDiscrete([2, 3]),
    contacts=spaces.MultiBinary(3),
    order=spaces.Text(5),
)
SIMULATORS = {
    "next step": lambda: vector_envs.counters(ENVS, "NextStep"),
    "same step": lambda: vector_envs.counters(ENVS, "SameStep"),
    "disabled": lambda: vector_envs.counters(ENVS, "Disabled"),
    "loses the last": lambda: vector_envs.Altered(ENVS, "loses the last"),
    "many fields": lambda: vector_envs.Noise(ENVS, MANY_FIELDS),
    "one image": lambda: vector_envs.Noise(ENVS, spaces.Box(0, 255, (16, 16, 3), np.uint8)),
}


@pytest.fixture
def batch_of(monkeypatch):
    def make(simulator):
        monkeypatch.setattr(vector_envs, "chosen", lambda: simulator, raising=False)
        config = EnvConfig(action_repeat=1, frame_stack=3, size=16)
        return make_list(parse_task("gym:vector_envs:chosen"), config, range(ENVS))

    return make


@pytest.mark.gpu
@pytest.mark.parametrize("name", SIMULATORS)
def test_it_gives_the_steps_and_stacks_of_the_same_simulator_on_the_host(name, batch_of):
    here, there = batch_of(SIMULATORS[name]()), batch_of(vector_envs.OnGpu(SIMULATORS[name]()))
    np.testing.assert_equal(there.start(), here.start())
    ends = 0
    for actions in np.random.default_rng(0).integers(3, size=(12, ENVS)):
        steps = here.step(actions)
        np.testing.assert_equal(asdict(there.step(actions)), asdict(steps))
        assert there.observations.is_cuda
        np.testing.assert_equal(download(there.observations), here.observations)
        ends += len(steps.begun)
    assert ends > ENVS


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("joints", np.nan, "joints with a number that is not finite"),
        ("gear", 2, "gear of .* which is not in Discrete"),
        ("contacts", 2, "contacts of .* which is not in MultiBinary"),
    ],
)
def test_a_wrong_number_on_the_gpu_is_refused_at_its_step(field, value, message, batch_of):
    envs = batch_of(vector_envs.OnGpu(noise := vector_envs.Noise(ENVS, MANY_FIELDS)))
    envs.start()
    result = noise.step(actions := np.zeros(ENVS, int))
    result[0][field][-1] = value
    noise.step = lambda _: result
    with pytest.raises(EnvError, match=message):
        envs.step(actions)


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ((128, 128, 3), Image(3, 16, 16)),
        ((32, 48, 3), Image(1, 16, 16)),
        ((50, 37, 3), Image(3, 21, 16)),
        ((20, 20, 1), Image(1, 32, 32)),
        ((20, 70, 3), Image(1, 32, 32)),
        ((16, 16, 3), Image(1, 16, 16)),
        ((32, 32, 6), Image(6, 16, 16)),
        ((40, 40, 1), Image(1, 16, 16, "float32")),
    ],
)
def test_a_batch_is_resized_as_opencv_resizes_each_image(shape, wanted):
    images = np.random.default_rng(0).integers(256, size=(3, *shape)).astype(wanted.dtype)
    expected = np.stack([to_frame(image, wanted) for image in images])
    np.testing.assert_equal(to_frames(images, wanted), expected)
    on_gpu = download(to_frames(torch.tensor(images, device="cuda"), wanted))
    errors = on_gpu.astype(float) - expected
    assert on_gpu.dtype == expected.dtype and abs(errors).max() <= 1 and abs(errors.mean()) < 0.2


def test_environments_on_the_host_are_stepped_without_torch():
    program = """if True:
        import sys, numpy as np
        from paceline_actors.config import EnvConfig
        from paceline_actors.envs.factory import make_list
        from paceline_actors.tasks import parse_task
        config = EnvConfig(action_repeat=1, vectorised=True)
        envs = make_list(parse_task("gym:CartPole-v1"), config, range(3))
        envs.start(), envs.step(np.zeros(3, int))
        sys.exit("torch" in sys.modules)
    """
    subprocess.run([sys.executable, "-c", program], check=True)
