"""Encoders of vectors and of text."""

import torch
from torch import Tensor, nn

from paceline_learner.encoders.config import TRANSFORMERS_PREFIX, EncoderConfig
from paceline_learner.encoders.input_statistics import RunningNormaliser, UnitFreeNormaliser
from paceline_learner.encoders.pretrained import PretrainedText
from paceline_learner.networks.layers import normalised_layers

_BYTE_FEATURES, _WORD_BYTES = 16, 5


def vector_encoder(config: EncoderConfig, size: int, features: int) -> tuple[nn.Sequential, int]:
    """Returns the layers that `agent.vector_encoder` names, and the size of their output."""
    if config.vector_encoder == "raw":
        return nn.Sequential(), size
    first: list[nn.Module] = [UnitFreeNormaliser(size)] if config.normalise_observations else []
    if config.vector_encoder == "mrq":
        return nn.Sequential(*first, *normalised_layers(size, features, features)), features
    first = first or [RunningNormaliser(size)]
    return nn.Sequential(*first, nn.Linear(size, features), nn.ReLU()), features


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
