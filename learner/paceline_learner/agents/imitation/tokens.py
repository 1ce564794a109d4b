"""An encoder's output as a transformer's input."""

from collections.abc import Iterable

import torch
from torch import Tensor, nn

from paceline_learner.agents.imitation.config import TransformerPolicyConfig
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.layers import orthogonal, trunk


class Tokenizer(nn.Module):
    """Makes `tokens_per_field` tokens of the policy's width from each of the encoder's."""

    def __init__(self, config: TransformerPolicyConfig, encoder: Encoder) -> None:
        super().__init__()
        self._width = config.width
        self.trunk = orthogonal(trunk(encoder.token_size, config.tokens_per_field * config.width))

    def forward(self, fields: Iterable[Tensor]) -> Tensor:
        """The values of `Encoder.field_tokens` give (B, tokens, width)."""
        return self.trunk(torch.cat(list(fields), dim=1)).flatten(1).unflatten(1, (-1, self._width))
