import numpy as np
import pytest
import torch
from small_learners import DEVICES
from torch import nn
from torch.nn import functional

from paceline_learner.agents.config import RainbowConfig
from paceline_learner.agents.registry import make_policy
from paceline_learner.augment import Augment, shift
from paceline_learner.diagnostics.collapse import feature_rank
from paceline_learner.encoders.config import EncoderConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.networks.dense import Dense
from paceline_learner.networks.noisy import NoisyLinear, resample_for_acting
from paceline_learner.networks.transformer import sinusoids, transformer
from paceline_learner.state import to_arrays
from paceline_replay.spec import EnvSpec
from paceline_services.acting.player import Player

ATARI = EnvSpec.of_square_image(1, 84, 4, "zero", True, 6)


@pytest.mark.parametrize(
    ("name", "features", "convolutions"),
    [
        ("drqv2-cropped", 39_200, 4),
        ("der-cropped", 576, 2),
        ("nature", 3136, 3),
        ("simtpr", 3136, 30),
    ],
)
def test_encoders_have_their_published_sizes(name, features, convolutions):
    encoder = make_encoder(EncoderConfig(encoder=name), ATARI)
    assert encoder(torch.zeros(2, 4, 84, 84, dtype=torch.uint8)).shape == (2, features)
    assert encoder.feature_size == features
    assert sum(isinstance(layer, nn.Conv2d) for layer in encoder.modules()) == convolutions


@pytest.mark.parametrize("count", [2, 32])  # Torch's kernels, and ours.
@pytest.mark.parametrize(("name", "offset"), [("drqv2-cropped", 0.5), ("der-cropped", 0.0)])
def test_pixel_scaling_leaves_the_input_alone(name, offset, count):
    encoder, images = (
        make_encoder(EncoderConfig(encoder=name), ATARI),
        torch.rand(count, 4, 84, 84) * 255,
    )
    expected = encoder.layers(images / 255 - offset).permute(0, 2, 3, 1).flatten(1)
    torch.testing.assert_close(encoder(images), expected)
    assert images.max() > 250


def test_simtpr_blocks_start_as_their_shortcuts():
    block, maps = (
        make_encoder(EncoderConfig(encoder="simtpr"), ATARI).layers[1],
        torch.randn(2, 32, 28, 28),
    )
    assert torch.equal(block(maps), maps)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
@pytest.mark.parametrize("device", DEVICES)
def test_a_shift_is_a_crop_of_the_replicate_padded_image(device, dtype):
    images = torch.randint(256, (81, 6, 12, 10)).to(dtype)
    corners = torch.cartesian_prod(torch.arange(9), torch.arange(9))
    padded = functional.pad(images.float(), (4, 4, 4, 4), "replicate").to(dtype)
    expected = [padded[i, :, y : y + 12, x : x + 10] for i, (y, x) in enumerate(corners)]
    shifted = shift(images.to(device), (corners - 4).to(device)).cpu()
    assert torch.equal(shifted, torch.stack(expected))
    assert shifted.is_contiguous(memory_format=torch.channels_last)


def test_shifts_cover_all_81_offsets_and_are_shared_within_a_sequence():
    torch.manual_seed(0)
    images = torch.arange(144, dtype=torch.uint8).view(1, 1, 12, 12).expand(3000, 1, 12, 12)
    centres = Augment(4)(images, shared_by=3)[:, 0, 6, 6].view(-1, 3)
    assert (centres == centres[:, :1]).all()
    assert len(centres.unique()) == 81


def test_brightness_noise_is_clipped_at_two_deviations():
    torch.manual_seed(0)
    jittered = Augment(0, 0.05)(torch.full((2000, 1, 1, 1), 100, dtype=torch.uint8))
    assert (jittered.min().item(), jittered.max().item()) == pytest.approx((90, 110))


def test_noisy_layers_add_the_factorised_outer_product():
    layer, inputs = NoisyLinear(4, 9, 0.5), torch.randn(3, 4)
    assert (layer.weight_std == 0.25).all()
    torch.testing.assert_close(layer.bias_std, torch.full((9,), 0.5 / 3))
    torch.manual_seed(1)
    layer.resample()
    normal = torch.empty(13).normal_(generator=torch.Generator().manual_seed(1))
    noise_in, noise_out = (normal.sign() * normal.abs().sqrt()).split([4, 9])
    weight = layer.weight + layer.weight_std * torch.outer(noise_out, noise_in)
    torch.testing.assert_close(
        layer(inputs), inputs @ weight.T + layer.bias + layer.bias_std * noise_out
    )
    torch.testing.assert_close(layer.eval()(inputs), inputs @ layer.weight.T + layer.bias)


@pytest.mark.parametrize("rows", [[3], [300], [100, 200]])
def test_each_actors_rows_get_its_own_noise_at_any_width(rows):
    layers = [NoisyLinear(128, 256, 0.5), NoisyLinear(256, 9, 0.5)]
    inputs = torch.randn(sum(rows), 128)
    resample_for_acting(layers, [np.random.default_rng(seed) for seed in range(len(rows))], rows)
    outputs = layers[1](layers[0](inputs)).split(rows)
    for seed, expected in enumerate(inputs.split(rows)):
        generator = torch.Generator().manual_seed(int(np.random.default_rng(seed).integers(2**63)))
        for layer in layers:
            normal = torch.randn(sum(layer.weight.shape), generator=generator)
            noise_in, noise_out = (normal.sign() * normal.abs().sqrt()).split(layer.weight.T.shape)
            weight = layer.weight + layer.weight_std * torch.outer(noise_out, noise_in)
            expected = expected @ weight.T + layer.bias + layer.bias_std * noise_out
        torch.testing.assert_close(outputs[seed], expected)


def test_the_transformer_equals_torchs_own_causal_layer():
    (block,) = ours = transformer(8, layers=1, heads=2)
    reference = nn.TransformerEncoderLayer(8, 2, 32, 0.0, "gelu", batch_first=True, norm_first=True)
    nn.init.normal_(block.query_key_value.weight)
    reference.self_attn.in_proj_weight = block.query_key_value.weight
    reference.self_attn.out_proj = block.attention_output
    reference.linear1, reference.linear2 = block.feed_forward[1], block.feed_forward[3]
    tokens, causal = torch.randn(3, 5, 8), nn.Transformer.generate_square_subsequent_mask(5)
    torch.testing.assert_close(ours(tokens), reference(tokens, causal))


def test_positions_are_sines_then_cosines():
    angles = torch.tensor([2.0, 0.02])
    torch.testing.assert_close(sinusoids(3, 4)[2], torch.cat([angles.sin(), angles.cos()]))


def test_feature_rank_counts_raw_singular_values_above_a_hundredth():
    assert feature_rank(torch.diag(torch.tensor([5, 0.011, 0.009, 0]))) == 2
    assert feature_rank(torch.ones(10, 4)) == 1  # Not centred.


def test_an_actor_uses_the_learners_batch_statistics_and_leaves_them_alone():
    config, spec = (
        RainbowConfig(encoder="simtpr", hidden_size=8),
        EnvSpec.of_square_image(1, 24, 2, "zero", True, 4),
    )
    weights = to_arrays(make_policy(config, spec).state_dict())
    policy = Player(config, spec, np.random.SeedSequence(0))
    policy.load(weights)
    policy.explore(np.full((3, *spec.observation_shape), 200, np.uint8), 10**6)
    np.testing.assert_equal(to_arrays(policy.policy.state_dict()), weights)


@pytest.mark.parametrize("shape", [(256, 300), (8, 40, 300), (3, 300)])
def test_a_dense_layer_has_a_linear_layers_outputs_and_gradients(shape, monkeypatch):
    monkeypatch.setattr("paceline_learner.networks.dense._USES_ONEDNN", True)
    layer, inputs = Dense(300, 70), torch.randn(shape, requires_grad=True)
    gradient, parts = torch.randn(*shape[:-1], 70), (inputs, layer.weight, layer.bias)
    ours, expected = layer(inputs), torch.nn.functional.linear(*parts)
    torch.testing.assert_close(ours, expected, atol=1e-4, rtol=1e-4)
    gradients = (torch.autograd.grad(output, parts, gradient) for output in (ours, expected))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)
