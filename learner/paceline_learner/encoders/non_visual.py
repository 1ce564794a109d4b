"""Encoders of vectors and of text."""

import torch
from torch import Tensor, nn

from paceline_learner import ranks
from paceline_learner.encoders.config import TRANSFORMERS_PREFIX
from paceline_learner.encoders.pretrained import PretrainedText
from paceline_learner.networks.layers import normalised_layers

_SLOWEST_RATE = 1e-3  # The statistics then follow about the last thousand batches.
_LARGEST_DEVIATIONS = 10.0
# A number is idle while it stays this near its mean, which allows for float32's rounding.
_IDLE_DISTANCE, _IDLE_SHARE_OF_MEAN = 1e-5, 1e-6
_BYTE_FEATURES, _WORD_BYTES = 16, 5


class RunningNormaliser(nn.Module):
    """Standardises each number by statistics that travel with the weights.

    A number that has never moved in training gives 0. Nothing was learned about it, and dividing
    by its variance would turn the least change into a large input.
    """

    holds_input_statistics = True  # So a target network that follows it gets them too.
    mean: Tensor
    variance: Tensor
    batches: Tensor
    is_idle: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("batches", torch.zeros(()))
        self.register_buffer("is_idle", torch.zeros(size))

    def forward(self, vectors: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            self._update_statistics(ranks.whole_batch(vectors.detach())[0])
        standard = (vectors - self.mean) * ((1 - self.is_idle) * (self.variance + 1e-8).rsqrt())
        return standard.clamp(-_LARGEST_DEVIATIONS, _LARGEST_DEVIATIONS)

    def _update_statistics(self, vectors: Tensor) -> None:
        self.batches += 1
        rate = (1 / self.batches).clamp(min=_SLOWEST_RATE)
        variance, mean = torch.var_mean(vectors, 0, correction=0)
        self.variance.lerp_(variance + (1 - rate) * (mean - self.mean).square(), rate)
        self.mean.lerp_(mean, rate)
        tolerance = _IDLE_DISTANCE + _IDLE_SHARE_OF_MEAN * self.mean.abs()
        is_still = (vectors - self.mean).abs().amax(0) <= tolerance
        self.is_idle.copy_(is_still & ((self.batches == 1) | (self.is_idle > 0)))


def vector_encoder(kind: str, size: int, features: int) -> tuple[nn.Sequential, int]:
    """Returns the layers that `agent.vector_encoder` names, and the size of their output."""
    if kind == "raw":
        return nn.Sequential(), size
    if kind == "mrq":
        return normalised_layers(size, features, features), features
    return nn.Sequential(RunningNormaliser(size), nn.Linear(size, features), nn.ReLU()), features


class TextEncoder(nn.Module):
    """Encodes a text by a convolution over its bytes. It learns the instructions that it is shown.

    A feature is the sum of two parts. Its maximum over the text says which words occur. Its sum,
    weighted by a wave along the text, says where they occur, and so tells any two orders apart.
    """

    order_weight: Tensor

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, _BYTE_FEATURES, padding_idx=0)
        self.convolution = nn.Conv1d(_BYTE_FEATURES, features, _WORD_BYTES, padding="same")
        self.norm = nn.LayerNorm(features)
        self.register_buffer("order_weight", torch.ones(()))  # It is 0 in migrated weights.

    def forward(self, codes: Tensor) -> Tensor:
        maps = self.convolution(self.embedding(codes.long()).mT)  # (B, features, bytes)
        is_text = (codes > 0)[:, None].to(maps.dtype)
        weighted = maps.relu() * is_text * _waves(maps.shape[1], maps.shape[2], maps.device)
        places = weighted.sum(2) * is_text.sum(2).clamp(min=1).rsqrt()
        return self.norm(maps.amax(2) + self.order_weight * places).tanh()


def _waves(features: int, length_bytes: int, device: torch.device) -> Tensor:
    """Returns a (features, bytes) wave for each feature, with periods from 6 to 300 bytes."""
    numbers = torch.arange(features, device=device)[:, None]
    radians_per_byte = 0.02 ** (numbers / features)
    return 2 * (radians_per_byte * torch.arange(length_bytes, device=device) + numbers).cos()


def text_encoder(name: str, features: int) -> nn.Module:
    if name.startswith(TRANSFORMERS_PREFIX):
        return PretrainedText(name.removeprefix(TRANSFORMERS_PREFIX), features)
    return TextEncoder(features)
