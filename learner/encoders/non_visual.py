"""Encoders of vectors and of text."""

import torch
from torch import Tensor, nn

from learner import ranks
from learner.encoders.config import TRANSFORMERS_PREFIX
from learner.encoders.pretrained import PretrainedText

_SLOWEST_RATE = 1e-3  # The statistics then follow about the last thousand batches.
_LARGEST_DEVIATIONS = 10.0
_BYTE_FEATURES, _WORD_BYTES = 16, 5


class RunningNormaliser(nn.Module):
    """Standardises each number by statistics that travel with the weights."""

    mean: Tensor
    variance: Tensor
    batches: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(size))
        self.register_buffer("variance", torch.ones(size))
        self.register_buffer("batches", torch.zeros(()))

    def forward(self, vectors: Tensor) -> Tensor:
        if self.training and torch.is_grad_enabled():
            self.batches += 1
            rate = (1 / self.batches).clamp(min=_SLOWEST_RATE)
            variance, mean = torch.var_mean(ranks.whole_batch(vectors.detach())[0], 0, correction=0)
            self.variance.lerp_(variance + (1 - rate) * (mean - self.mean).square(), rate)
            self.mean.lerp_(mean, rate)
        standard = (vectors - self.mean) * (self.variance + 1e-8).rsqrt()
        return standard.clamp(-_LARGEST_DEVIATIONS, _LARGEST_DEVIATIONS)


def vector_encoder(size: int, features: int) -> nn.Sequential:
    return nn.Sequential(RunningNormaliser(size), nn.Linear(size, features), nn.ReLU())


class TextEncoder(nn.Module):
    """A convolution over the bytes, max-pooled. It learns the instructions that it is shown."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(256, _BYTE_FEATURES, padding_idx=0)
        self.convolution = nn.Conv1d(_BYTE_FEATURES, features, _WORD_BYTES, padding="same")
        self.norm = nn.LayerNorm(features)

    def forward(self, codes: Tensor) -> Tensor:
        return self.norm(self.convolution(self.embedding(codes.long()).mT).amax(2)).tanh()


def text_encoder(name: str, features: int) -> nn.Module:
    if name.startswith(TRANSFORMERS_PREFIX):
        return PretrainedText(name.removeprefix(TRANSFORMERS_PREFIX), features)
    return TextEncoder(features)
