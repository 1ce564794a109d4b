"""That an agent perceives all that it is given: every pixel, the order of words, and no noise."""

from itertools import permutations

import numpy as np
import pytest
import torch
from torch.nn import functional

import paceline
from paceline.settings.presets import load_preset, preset_names
from paceline.settings.reading import flatten
from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODER_LAYERS, ENCODERS, EncoderConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.encoders.input_statistics import RunningNormaliser
from paceline_learner.encoders.non_visual import TextEncoder
from paceline_replay.fields import INSTRUCTION, Fields, Image, Vector
from paceline_replay.spec import EnvSpec

SHAPES = [(84, 84), (48, 48), (64, 64), (36, 37), (41, 99), (128, 54)]


def after_some_training(encoder):
    """CURL's kernels start with zeros around their centre."""
    with torch.no_grad():
        for kernel in (weights for weights in encoder.parameters() if weights.dim() == 4):
            kernel += 0.01 * torch.randn_like(kernel) * (kernel == 0)
    return encoder


def pixels_read(name, height, width, **other_fields):
    torch.manual_seed(0)
    fields = Fields({"image": Image(1, height, width), **other_fields})
    images = (255 * torch.rand(8, 1, height, width)).requires_grad_()
    spec = EnvSpec(fields, 1, "repeat", False, 1)
    encoder = after_some_training(make_encoder(EncoderConfig(encoder=name), spec))
    others = {key: torch.randn(8, *field.shape) for key, field in other_fields.items()}
    features = encoder({"image": images, **others} if others else images)
    (features * torch.randn_like(features)).sum().backward()
    return images.grad.abs().sum((0, 1)) > 0


@pytest.mark.parametrize("name", [name for name in ENCODERS if not name.endswith(CROPPED_SUFFIX)])
def test_an_encoder_reads_every_pixel(name):
    for shape in SHAPES[3:4] if name == "impala-x4" else SHAPES:
        assert pixels_read(name, *shape).all(), shape


@pytest.mark.parametrize("name", ["der", "drqv2", "small", "nature"])
def test_a_plain_encoder_reads_every_pixel_at_every_size_and_beside_other_fields(name):
    for side in range(36, 62):
        assert pixels_read(name, side, 97 - side, state=Vector(2)).all(), side


@pytest.mark.parametrize("name", ENCODER_LAYERS)
def test_the_cpu_kernels_of_a_large_batch_read_the_last_pixel_too(name):
    torch.manual_seed(0)
    spec = EnvSpec.of_square_image(1, 50, 1, "repeat", False, 1)
    images = torch.randint(128, (32, 1, 50, 50), dtype=torch.uint8)
    encoder = after_some_training(make_encoder(EncoderConfig(encoder=name), spec)).eval()
    changed = images.clone()
    changed[..., -1, -1] = 255
    assert (encoder(images) != encoder(changed)).any(1).all()


def test_no_preset_chooses_a_cropped_encoder():
    rules = [rule for name in preset_names() for rule in load_preset(name)["rules"]]
    chosen = {flatten(rule["set"], "a preset").get("agent.encoder", "") for rule in rules}
    assert "der" in chosen and not any(name.endswith(CROPPED_SUFFIX) for name in chosen)


@pytest.mark.parametrize(
    ("name", "read"), [("der-cropped", 75), ("drqv2-cropped", 83), ("mrq-cropped", 79)]
)
def test_a_cropped_encoder_has_the_published_field_of_view(name, read):
    expected = torch.zeros(84, 84, dtype=torch.bool)
    expected[:read, :read] = True
    assert torch.equal(pixels_read(name, 84, 84), expected)


@pytest.mark.parametrize(("name", "is_seen"), [("der-cropped", False), ("der", True)])
def test_the_der_encoder_sees_breakouts_paddle(name, is_seen):
    right, left = 2, 3  # The ball is never served, so nothing else moves.
    with paceline.make_env("atari:Breakout", seed=0, frame_stack=1) as env:
        env.reset()
        images = np.array([env.step(action)[0] for action in [right] * 12 + [left] * 12])
    features = make_encoder(EncoderConfig(encoder=name), env.env_spec)(torch.tensor(images))
    assert np.ptp(images, axis=0).any()
    assert torch.allclose(features, features[:1], atol=1e-6) != is_seen


def test_the_text_encoder_learns_to_tell_every_order_of_the_same_words_apart():
    """All six have the same windows of five bytes, so their maxima are equal."""
    texts = [
        "then put the {} block down and then put the {} block down and then put the {} block down"
        .format(*order)
        for order in permutations(["red", "blue", "green"])
    ]  # fmt: skip
    codes = torch.tensor(np.array([INSTRUCTION.encode(text) for text in texts]))
    torch.manual_seed(0)
    encoder = TextEncoder(64)
    network = torch.nn.Sequential(encoder, torch.nn.Linear(64, len(texts)))
    assert torch.pdist(encoder(codes)).min() > 0.1
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    for _ in range(200):
        optimizer.zero_grad()
        (loss := functional.cross_entropy(network(codes), torch.arange(len(texts)))).backward()
        optimizer.step()
    assert loss < 0.1
    encoder.order_weight.zero_()
    assert torch.pdist(encoder(codes)).max() < 1e-4


def trained_normaliser(*batches):
    normaliser = RunningNormaliser(batches[0].shape[1])
    for batch in batches:
        normaliser(batch)
    return normaliser.eval()


@pytest.mark.parametrize(("level", "jitter"), [(0, 0), (90.1, 0), (0, 1e-6), (1500, 1e-4)])
def test_a_sensor_that_never_moved_gives_no_input(level, jitter):
    torch.manual_seed(0)
    batches = torch.randn(50, 32, 2) * torch.tensor([1e-3, jitter]) + torch.tensor([0, level])
    moving, idle = trained_normaliser(*batches)(torch.tensor([[1e-3, level + 1e-3]]))[0]
    assert (float(moving), float(idle)) == (pytest.approx(1, abs=0.1), 0)


def test_a_sensor_counts_for_good_once_it_has_moved():
    still, touched = torch.zeros(256, 1), torch.zeros(256, 1)
    touched[0] = 1e-3
    assert trained_normaliser(*[still] * 2000)(touched[:1]) == 0
    assert trained_normaliser(*[still] * 2000, touched, *[still] * 2000)(touched[:1]) > 1
