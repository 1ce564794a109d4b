"""The parts of LIBERO's policy."""

import numpy as np
import pytest
import torch
from scipy import special, stats
from small_learners import make_learner

from paceline_learner.agents.imitation.action_head import ActionHead
from paceline_learner.encoders.config import EncoderConfig
from paceline_learner.encoders.encoder import make_encoder
from paceline_learner.encoders.resnet_film import spatial_softmax
from paceline_learner.policy import Mode
from paceline_replay.fields import Fields, Image, Text
from paceline_replay.spec import EnvSpec


@torch.no_grad()
def test_the_mixture_has_scipys_density_and_is_sampled_by_it():
    torch.manual_seed(0)
    head, features, action = ActionHead(3, 8, 2, modes=3), 4 * torch.randn(1, 3), torch.rand(1, 2)
    output = head.layers(features).view(3, 5).numpy()
    chances, means = special.softmax(output[:, 0]), np.tanh(output[:, 1:3])
    deviations = np.log1p(np.exp(output[:, 3:])) + 1e-4
    density = chances @ stats.norm(means, deviations).pdf(action).prod(1)
    assert head.errors(features, action).item() == pytest.approx(-np.log(density), rel=1e-5)
    drawn = head.act(features.expand(3000, -1), Mode(rng=np.random.default_rng(0)))[:, 0]

    def cumulative(values):
        return stats.norm(means[:, 0], deviations[:, 0]).cdf(values[:, None]) @ chances

    assert stats.kstest(drawn, cumulative).statistic < 0.03


def test_a_keypoint_is_where_its_map_peaks():
    maps = torch.zeros(1, 2, 5, 9)
    maps[0, 0, 0, 8] = maps[0, 1, 3, 2] = 100
    assert spatial_softmax(maps)[0].tolist() == pytest.approx([1, -1, -0.5, 0.5])


def test_the_instruction_changes_what_the_camera_sees():
    spec = EnvSpec(Fields({"eye": Image(3, 32, 32), "told": Text(8)}), 1, "repeat", False, 2)
    encoder = make_encoder(EncoderConfig(encoder="resnet-film"), spec).eval()
    images = torch.randint(256, (1, 3, 32, 32), dtype=torch.uint8).expand(3, -1, -1, -1)
    texts = torch.tensor(np.array(list(map(Text(8).encode, ["up", "up", "down"]))))
    seen = encoder.field_tokens({"eye": images, "told": texts})["eye"]
    assert torch.allclose(seen[0], seen[1], atol=1e-5) and not torch.allclose(
        seen[0], seen[2], atol=1e-5
    )


@torch.no_grad()
def test_attention_is_causal_between_steps_and_open_within_one():
    options = {"history_steps": 3, "tokens_per_field": 2}
    policy = make_learner("bc-transformer", agent_options=options).agent.acting.eval()
    tokens = torch.randn(1, 6, 16)
    changed = tokens + torch.eye(6)[3, :, None] * torch.randn(16)
    before, after = (policy.transformer(given, policy.mask) for given in (tokens, changed))
    assert ((before - after).abs().amax(2)[0] > 1e-5).tolist() == [False] * 2 + [True] * 4
