"""Add a loss of your own to any agent: python examples/custom_objective.py"""

from typing import Any

from torch import Tensor, nn

import paceline


class SlownessConfig(paceline.ObjectiveConfig):
    steps: int = 2  # Each field is a setting: `aux.steps`. Every objective has `aux.weight`.

    def window(self, agent: Any) -> paceline.Window:
        return paceline.Window(states=(0, self.steps), steps=self.steps)


class Slowness(paceline.Objective):
    """Features should change little over a few steps."""

    Config = SlownessConfig

    def losses(self, encoder: nn.Module, batch: Any) -> dict[str, Tensor]:
        steps = self.config.steps
        change = (encoder(batch.states[steps]) - encoder(batch.states[0])).square().mean(1)
        is_whole = batch.lengths >= steps  # An episode's end cuts a window short.
        return {"slowness": (change * is_whole).mean()}


if __name__ == "__main__":
    aux = {"name": "custom_objective:Slowness", "weight": 0.01}
    run = paceline.train("dmc:cartpole_balance", preset="smoke", serial=True, aux=aux)
    print(f"`loss/slowness` is in {run.path / 'metrics.jsonl'}")
