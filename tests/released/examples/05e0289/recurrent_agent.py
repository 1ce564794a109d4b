"""Train an agent with a memory, from stored states with burn-in: python examples/recurrent_agent.py

The task shows a cue once, and pays for recalling it six steps later. Without a memory an agent is
right half of the time.
"""

import copy
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor, nn

import paceline


class Recall(gymnasium.Env):
    """An observation is the cue, which is 0 after the first step, and whether to answer now."""

    observation_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, delay_steps: int = 6) -> None:  # A run sets it with env.kwargs.delay_steps.
        self.delay_steps = delay_steps

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self.cue, self.steps = self.np_random.integers(2), 0
        return np.float32([2 * self.cue - 1, 0]), {}

    def step(self, action: int) -> Any:
        self.steps += 1
        is_over = self.steps > self.delay_steps
        observation = np.float32([0, self.steps == self.delay_steps])
        return observation, float(is_over and action == self.cue), is_over, False, {}


class DrqnConfig(paceline.AgentConfig):
    action_kinds = ("discrete",)
    workflows = ("train",)

    hidden_size: int = 32
    learning_rate: float = 2e-3
    sequence_steps: int = 8
    burn_in_steps: int = 4
    target_every_updates: int = 25

    @property
    def window(self) -> paceline.Window:
        return paceline.Window.sequence(self.sequence_steps, self.burn_in_steps)

    def columns(self, spec: Any) -> dict[str, paceline.Column]:
        # A sequence starts at every fourth step, so only those need a state. Warm-up gives zeros.
        return {"memory": paceline.Column((self.hidden_size,), every_steps=4, fill=0)}


class RecurrentPolicy(paceline.Policy):
    def __init__(self, config: DrqnConfig, spec: Any) -> None:
        super().__init__(config, spec)
        self.cell = nn.GRUCell(self.encoder.feature_size, config.hidden_size)
        self.head = nn.Linear(config.hidden_size, spec.action_size)

    def initial_state(self, batch: int) -> dict[str, Tensor]:
        return {"memory": torch.zeros(batch, self.config.hidden_size)}

    def act(self, observations: Any, state: Any, is_first: Tensor, mode: paceline.Mode) -> Any:
        mode.record("memory", state["memory"])  # The state before it has seen this observation.
        memory = self.cell(self.encoder(observations), state["memory"])
        return self.choose_actions(self.head(memory).numpy(force=True), mode), {"memory": memory}

    def unroll(self, batch: paceline.SequenceBatch) -> Tensor:
        """Returns the (B, sequence_steps + 1, actions) values that follow the burn-in."""
        features, burn_in = batch.map_observations(self.encoder), self.config.burn_in_steps
        memory, memories = batch.columns["memory"][:, 0], []
        for step in range(features.shape[1]):
            if step == burn_in:  # The burn-in only brings an old state up to date.
                memory = memory.detach()
            memory = self.cell(features[:, step], memory * ~batch.is_first[:, step, None])
            memories.append(memory)
        return self.head(torch.stack(memories[burn_in:], dim=1))


class Drqn(paceline.Agent):
    Config = DrqnConfig
    Policy = RecurrentPolicy

    def __init__(self, config: DrqnConfig, context: Any) -> None:
        super().__init__(config, context)
        self.target = copy.deepcopy(self.acting).requires_grad_(False)
        self.optimizer = torch.optim.Adam(self.acting.parameters(), config.learning_rate)

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            self.target.load_state_dict(self.acting.state_dict())

    def update(self, batch: paceline.SequenceBatch, weights: Tensor) -> paceline.AgentStep:
        actions, rewards, terminal, mask = (
            steps[:, self.config.burn_in_steps :]
            for steps in (batch.actions, batch.rewards, batch.terminal, batch.mask)
        )
        with torch.no_grad():
            later_values = self.target.unroll(batch)[:, 1:].amax(2)
        values = self.acting.unroll(batch)[:, :-1].gather(2, actions[..., None])[..., 0]
        errors = (values - (rewards + self.config.discount * ~terminal * later_values)) * mask
        loss = (weights * errors.square().sum(1)).mean()
        paceline.minimise(loss, self.optimizer)
        return paceline.AgentStep({"loss/drqn": loss}, priorities=errors.abs().amax(1))


if __name__ == "__main__":
    run = paceline.train(
        Recall,
        agent=Drqn,
        preset="cpu",
        serial=True,
        frames=3000,
        env={"frame_stack": 1, "action_repeat": 1},
        learner={"batch_size": 32, "threads": 1},
        replay={"warmup_steps": 500, "samples_per_insert": 8},
        eval={"episodes": 100, "every_frames": 1500},
    )
    print(f"Recalled the cue in {run.summary['eval_return']:.0%} of episodes.")
