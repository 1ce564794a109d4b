"""Train an agent of your own, here double DQN: python examples/custom_agent.py"""

import copy
from typing import Any

import torch
from torch import Tensor, nn

import paceline


class DqnConfig(paceline.AgentConfig):
    action_kinds = ("discrete",)
    workflows = ("train", "offline")

    n_step: int = 1  # A default of your own wins over the preset's.
    target_every_updates: int = 50  # Each field is a setting: `agent.target_every_updates`.


class QPolicy(paceline.Policy):
    """What actors run. It explores ε-greedily, unless you override `act`."""

    def __init__(self, config: DqnConfig, spec: Any) -> None:
        super().__init__(config, spec)
        inputs, width = self.encoder.feature_size, config.hidden_size
        self.head = nn.Sequential(
            nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, spec.action_size)
        )

    def forward(self, observations: Any) -> Tensor:
        return self.head(self.encoder(observations))


class Dqn(paceline.Agent):
    Config = DqnConfig
    Policy = QPolicy

    def __init__(self, config: DqnConfig, context: Any) -> None:
        super().__init__(config, context)  # `self.acting` is now a QPolicy.
        self.target = copy.deepcopy(self.acting).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.acting.parameters(), config.learning_rate)

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            self.target.load_state_dict(self.acting.state_dict())

    def update(self, batch: Any, weights: Tensor) -> paceline.AgentStep:
        steps = self.config.n_step
        with torch.no_grad():
            later = self.augment(batch.states[steps])
            later_value = self.target(later).gather(1, self.acting(later).argmax(1, keepdim=True))
            reward, bootstrap = batch.n_step_return(steps, self.config.discount)
        value = self.acting(self.augment(batch.states[0])).gather(1, batch.actions[:, :1])
        errors = value[:, 0] - (reward + bootstrap * later_value[:, 0])
        loss = (weights * errors.square()).mean()
        paceline.minimise(loss, self.optimizer)
        return paceline.AgentStep({"loss/dqn": loss}, priorities=errors.abs())


if __name__ == "__main__":
    # As a command: paceline train gym:CartPole-v1 --agent custom_agent:Dqn
    run = paceline.train("gym:CartPole-v1", agent=Dqn, preset="smoke", serial=True)
    print(f"Return: {run.summary['eval_return']:.0f}. See {run.path / 'report.html'}")
