"""Decision Transformer (Chen et al., 2021), on a pixel encoder with a trunk."""

import numpy as np
import torch
from torch import Tensor, nn

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import DecisionTransformerConfig
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.networks.layers import (
    action_errors,
    action_vectors,
    masked_mean,
    orthogonal,
    trunk,
)
from paceline_learner.networks.transformer import INITIAL_STD, transformer
from paceline_learner.optimize import adam, minimise
from paceline_learner.policy import Mode, Policy, State
from paceline_replay.spec import EnvSpec

_MAX_GRADIENT_NORM = 0.25


def _choose(mask: Tensor, chosen: Tensor, others: Tensor) -> Tensor:
    """Takes `chosen` where a (B, T) mask is true, and otherwise `others`, which is (B, T, ...)."""
    return chosen.where(mask[..., None] if others.dim() == 3 else mask, others)


class SequencePolicy(Policy):
    def __init__(self, config: DecisionTransformerConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        width = config.hidden_size
        self._return_scale = config.return_scale or 1.0
        self.trunk = orthogonal(trunk(self.encoder.feature_size, width))
        self.return_embedding = nn.Linear(1, width)
        self.action_embedding = nn.Linear(spec.action_size, width)
        self.positions = nn.Parameter(INITIAL_STD * torch.randn(config.context_steps, 1, width))
        self.body = nn.Sequential(
            nn.LayerNorm(width),
            nn.Dropout(config.dropout),
            transformer(width, config.layers, config.heads, dropout=config.dropout),
            nn.LayerNorm(width),
        )
        self.head = nn.Linear(width, spec.action_size)

    def embed(self, observations: Observations) -> Tensor:
        return self.trunk(self.encoder(observations))

    def forward(self, returns_to_go: Tensor, states: Tensor, actions: Tensor) -> Tensor:
        """(B, T, ...) each, the states embedded. Step t's output sees no action from t on."""
        returns = self.return_embedding(returns_to_go[..., None] / self._return_scale)
        taken = self.action_embedding(action_vectors(actions, self.spec))
        tokens = torch.stack([returns, states, taken], dim=2) + self.positions[: states.shape[1]]
        output = self.head(self.body(tokens.flatten(1, 2))[:, 1::3])
        return output if self.spec.discrete else output.tanh()

    def initial_state(self, batch: int) -> State:
        """The last steps of each episode, oldest first, and how many of them are real."""
        config, spec = self.config, self.spec
        shape = (batch, config.context_steps)
        return {
            "returns_to_go": torch.zeros(shape),
            "states": torch.zeros(*shape, config.hidden_size),
            "actions": torch.from_numpy(np.zeros((*shape, *spec.action_shape), spec.action_dtype)),
            "steps": torch.zeros(batch, dtype=torch.int64),
            "return_to_go": torch.full((batch,), config.target_return or 0.0, dtype=torch.float64),
        }

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        context_steps, steps = self.config.context_steps, state["steps"][:, None]
        places = torch.arange(context_steps, device=steps.device)
        is_newest = places == steps.clamp(max=context_steps - 1)
        history = {
            name: _choose(steps == context_steps, state[name].roll(-1, 1), state[name])
            for name in ("returns_to_go", "states", "actions")
        }
        newest = {
            "returns_to_go": state["return_to_go"].float(),
            "states": self.embed(observations),
        }
        for name, value in newest.items():
            history[name] = _choose(is_newest, value[:, None], history[name])
        actions = self.greedy(self(*history.values()).where(is_newest[..., None], 0).sum(1))
        history["actions"] = _choose(is_newest, actions[:, None], history["actions"])
        steps_held = (state["steps"] + 1).clamp(max=context_steps)
        return actions.numpy(force=True), state | history | {"steps": steps_held}

    def observe(self, state: State, actions: Tensor, rewards: Tensor) -> State:
        places = torch.arange(self.config.context_steps, device=actions.device)
        is_newest, before = places == state["steps"][:, None] - 1, state["actions"]
        taken = _choose(is_newest, actions[:, None].to(before.dtype), before)
        return state | {"actions": taken, "return_to_go": state["return_to_go"] - rewards}


class DecisionTransformer(Agent):
    Config, Policy = DecisionTransformerConfig, SequencePolicy
    traceable = True
    loss_methods = ("_loss",)
    acting: SequencePolicy

    def __init__(self, config: DecisionTransformerConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizers = {"dt": adam(self.acting.parameters(), rate, weight_decay=decay)}

    def project(self, features: Tensor) -> Tensor:
        return self.acting.trunk(features)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        norm = minimise(loss := self._loss(batch), self.optimizers["dt"], _MAX_GRADIENT_NORM)
        return AgentStep({"loss/dt": loss, "gradient_norm": norm}, weights)

    def _loss(self, batch: DeviceBatch) -> Tensor:
        assert batch.returns_to_go is not None
        steps = self.config.context_steps
        images = self.augment(batch.sequences(steps), shared_by=steps)
        states = self.acting.embed(images).unflatten(0, (-1, steps))
        actions, rewards = batch.actions[:, :steps], batch.rewards[:, :steps]
        returns_to_go = batch.returns_to_go[:, None] - rewards.cumsum(1) + rewards
        predicted = self.acting(returns_to_go, states, actions)
        errors = action_errors(predicted.flatten(0, 1), actions.flatten(0, 1))
        return masked_mean(errors, batch.real_steps(steps).flatten())
