"""A pre-norm transformer, causal unless told otherwise, and fixed positions."""

import torch
from torch import Tensor, nn
from torch.nn import functional

INITIAL_STD = 0.02


def sinusoids(positions: int, width: int, base: float = 10_000.0) -> Tensor:
    """(positions, width): all the sines, then all the cosines."""
    frequencies = base ** -(torch.arange(width // 2) / (width // 2))
    angles = torch.arange(positions)[:, None] * frequencies
    return torch.cat([angles.sin(), angles.cos()], dim=1)


class _Block(nn.Module):
    def __init__(self, width: int, heads: int, causal: bool, dropout: float) -> None:
        super().__init__()
        self._heads, self._causal = heads, causal
        self.dropout = nn.Dropout(dropout)
        self.attention_norm = nn.LayerNorm(width)
        self.query_key_value = nn.Linear(width, 3 * width, bias=False)
        self.attention_output = nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor) -> Tensor:
        projected = self.query_key_value(self.attention_norm(tokens))
        query, key, value = projected.unflatten(2, (3, self._heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(
            query, key, value, dropout_p=self.dropout.p * self.training, is_causal=self._causal
        )
        tokens = tokens + self.dropout(self.attention_output(attended.transpose(1, 2).flatten(2)))
        return tokens + self.dropout(self.feed_forward(tokens))


def transformer(
    width: int, layers: int, heads: int, causal: bool = True, dropout: float = 0.0
) -> nn.Sequential:
    """Maps (B, T, width) tokens, their positions already added, to the same shape."""
    blocks = nn.Sequential(*[_Block(width, heads, causal, dropout) for _ in range(layers)])
    for layer in blocks.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=INITIAL_STD)
            if layer.bias is not None:
                nn.init.zeros_(layer.bias)
    return blocks
