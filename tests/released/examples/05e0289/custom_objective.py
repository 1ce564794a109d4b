"""Add a loss of your own to any agent: python examples/custom_objective.py"""

from typing import Any

from torch import Tensor, nn

import paceline


class SlownessConfig(paceline.ObjectiveConfig):
    weight: float = 0.1  # Each field is a setting: `aux.weight`.

    def window(self, agent: Any) -> paceline.Window:
        return paceline.Window(states=(0, 2), steps=2)


class Slowness(paceline.Objective):
    """Features should change little over two steps."""

    Config = SlownessConfig

    def losses(self, encoder: nn.Module, batch: Any) -> dict[str, Tensor]:
        change = (encoder(batch.states[2]) - encoder(batch.states[0])).square().mean(1)
        is_whole = batch.lengths >= 2  # An episode's end cuts a window short.
        return {"slowness": self.config.weight * (change * is_whole).mean()}


if __name__ == "__main__":
    aux = {"name": "custom_objective:Slowness", "weight": 0.01}
    run = paceline.train("dmc:cartpole_balance", preset="smoke", serial=True, aux=aux)
    print(f"`loss/slowness` is in {run.path / 'metrics.jsonl'}")
