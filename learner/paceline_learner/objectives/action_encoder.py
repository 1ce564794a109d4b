"""TACO's action encoder, which other objectives can offer the critic too."""

from torch import nn

from paceline_replay.spec import EnvSpec

_ACTION_HIDDEN_SIZE = 64


def action_encoder(spec: EnvSpec, wanted: bool) -> tuple[nn.Module, int]:
    """TACO's ψ, or nothing if it is not wanted; and the size of its output."""
    if not wanted:
        return nn.Identity(), spec.action_size
    size, hidden = int(1.25 * spec.action_size) + 1, _ACTION_HIDDEN_SIZE
    layers = nn.Linear(spec.action_size, hidden), nn.Tanh(), nn.Linear(hidden, size)
    return nn.Sequential(*layers), size
