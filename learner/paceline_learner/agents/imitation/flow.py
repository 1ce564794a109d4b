"""The transformer of a flow-matching policy, after GR00T N1's, and its noise schedule."""

import torch
from torch import Tensor, nn

from paceline_learner.networks.transformer import sinusoids

_LATEST_TIME = 0.999
_TIME_BUCKETS = 1000


def draw_times(count: int, device: torch.device) -> Tensor:
    """0 is noise and 1 the actions: (0.999 - b) / 0.999, with b from Beta(1.5, 1)."""
    beta = torch.rand((count,), device=device) ** (1 / 1.5)
    return ((_LATEST_TIME - beta) / _LATEST_TIME).clamp(min=0)


class TimeCode(nn.Module):
    table: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("table", sinusoids(_TIME_BUCKETS + 1, width), persistent=False)

    def forward(self, times: Tensor) -> Tensor:
        """(B,) times give (B, 1, width)."""
        return self.table[(times * _TIME_BUCKETS).long()][:, None]


class TimedNorm(nn.Module):
    """Layer norm, whose scale and shift follow from the time."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.modulation = nn.Sequential(nn.SiLU(), nn.Linear(width, 2 * width))

    def forward(self, tokens: Tensor, time: Tensor) -> Tensor:
        scale, shift = self.modulation(time).chunk(2, dim=2)
        return self.norm(tokens) * (1 + scale) + shift


class FlowBlock(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.norm = TimedNorm(width)
        self.attention = nn.MultiheadAttention(width, heads, batch_first=True)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, tokens: Tensor, time: Tensor, context: Tensor | None) -> Tensor:
        """The tokens attend to the context, or without one to each other."""
        queries = self.norm(tokens, time)
        keys = queries if context is None else context
        tokens = tokens + self.attention(queries, keys, keys, need_weights=False)[0]
        return tokens + self.feed_forward(tokens)
