"""R2D2 (Kapturowski et al., 2019): recurrent Q-learning from stored states, with burn-in."""

import copy
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner import ranks
from paceline_learner.agents.actor_priorities import taken_and_best
from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.config import R2d2Config
from paceline_learner.agents.reward_unit import in_unit
from paceline_learner.agents.value_rescaling import rescale, undo_rescaling
from paceline_learner.device_batch import DeviceBatch, Observations, SequenceBatch
from paceline_learner.encoders.convolutions import NatureConvolutions
from paceline_learner.networks.dense import Dense
from paceline_learner.networks.layers import action_vectors, dueling, masked_mean, mlp, xavier
from paceline_learner.optimize import adam, copy_state, minimise
from paceline_learner.policy import Mode, Policy, State, apex_epsilon, epsilon_greedy
from paceline_replay.spec import EnvSpec

_CPU_SLICE_STATES = 256  # Their feature maps then stay in a CPU's cache.


class R2d2Policy(Policy):
    acts_by_row = True
    reward_unit: Tensor | None  # The learner's, under `agent.normalise_rewards`.

    def __init__(self, config: R2d2Config, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        hidden, actions = config.hidden_size, spec.action_size
        self.torso = nn.Sequential(Dense(self.encoder.feature_size, hidden), nn.ReLU())
        self.lstm = nn.LSTM(hidden + 1 + actions, hidden, batch_first=True)
        self.value = mlp(hidden, hidden, 1, linear=Dense)
        self.advantage = mlp(hidden, hidden, actions, linear=Dense)
        if not config.advantage_bias:
            self.advantage[-1] = nn.Linear(hidden, actions, bias=False)
        self._draw_as_keras_does()
        self.register_buffer("reward_unit", torch.zeros(()) if config.normalise_rewards else None)
        # The parts of the state, in the order of the `memory` column.
        self.state_sizes = {"hidden": hidden, "cell": hidden, "last_step": 1 + actions}

    @torch.no_grad()
    def _draw_as_keras_does(self) -> None:
        """Draws SEED's first weights. An encoder that is not its own keeps those that it has."""
        xavier(nn.ModuleList([self.torso, self.value, self.advantage]))
        for part in self.encoder.modules():
            if isinstance(part, NatureConvolutions):
                xavier(part)
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        nn.init.xavier_uniform_(input_weight)
        nn.init.orthogonal_(hidden_weight)
        input_bias.zero_()
        hidden_bias.zero_().chunk(4)[1].fill_(self.config.forget_bias)

    def initial_state(self, batch: int) -> State:
        return {name: torch.zeros(batch, size) for name, size in self.state_sizes.items()}

    def embed(self, observations: Observations) -> Tensor:
        return self.torso(self.encoder(observations))

    def step_codes(self, actions: Tensor, rewards: Tensor) -> Tensor:
        """Returns each reward with its one-hot action, as the LSTM is given them a step later."""
        return torch.cat([rewards[..., None].float(), action_vectors(actions, self.spec)], dim=-1)

    def action_values(self, hidden: Tensor) -> Tensor:
        """Returns the rescaled value of each action, for outputs of the LSTM."""
        return dueling(self.value(hidden), self.advantage(hidden))

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        mode.record("memory", torch.cat([state[name] for name in self.state_sizes], dim=1))
        inputs = torch.cat([self.embed(observations), state["last_step"]], dim=1)
        # One step is written out, since an exported `nn.LSTM` is fixed to one batch size.
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        gates = functional.linear(inputs, input_weight, input_bias)
        gates = gates + functional.linear(state["hidden"], hidden_weight, hidden_bias)
        admitted, kept, candidate, shown = gates.chunk(4, dim=1)
        cell = kept.sigmoid() * state["cell"] + admitted.sigmoid() * candidate.tanh()
        hidden = shown.sigmoid() * cell.tanh()
        actions = mode.by_actor(self.choose_actions, self.action_values(hidden).numpy(force=True))
        return actions, state | {"hidden": hidden, "cell": cell}

    def observe(self, state: State, actions: Tensor, rewards: Tensor) -> State:
        if self.reward_unit is not None:
            rewards = in_unit(rewards.float(), self.reward_unit)
        return state | {"last_step": self.step_codes(actions, rewards)}

    def choose_actions(self, output: np.ndarray, mode: Mode) -> np.ndarray:
        config, rows = self.config, len(output)
        epsilon = config.train_epsilon if mode.explore else config.eval_epsilon
        if epsilon is None:
            epsilon = apex_epsilon(mode.actor * rows + np.arange(rows), mode.actors * rows)
        actions = epsilon_greedy(output, epsilon, mode)
        if config.actor_priorities:
            mode.record("action_values", taken_and_best(output, actions))
            if self.reward_unit is not None:
                mode.record("reward_unit", self.reward_unit.expand(rows))
        return actions


class R2d2(Agent):
    Config, Policy = R2d2Config, R2d2Policy
    traceable = True
    loss_methods = ("_loss",)  # The compiler takes no LSTM, which is one call anyway.
    takes_raw_rewards = False  # Its policy is sent their unit.
    acting: R2d2Policy

    def __init__(self, config: R2d2Config, context: AgentContext) -> None:
        super().__init__(config, context)
        self.target = copy.deepcopy(self.acting).requires_grad_(False)
        self.to(context.device)  # It puts the copied LSTM's weights in one block, for cuDNN.
        parameters, epsilon = self.acting.parameters(), config.optimizer_epsilon
        self.optimizers = {"r2d2": adam(parameters, config.learning_rate, eps=epsilon)}

    def project(self, features: Tensor) -> Tensor:
        return self.acting.torso(features)

    def schedule(self, global_step: int, updates: int) -> None:
        if updates % self.config.target_every_updates == 0:
            copy_state(self.target, self.acting)

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        assert isinstance(batch, SequenceBatch)
        if self.reward_unit is not None and self.acting.reward_unit is not None:
            self.acting.reward_unit.copy_(self.reward_unit.size)
        hidden, target_hidden = self._unroll(batch)
        loss, step = self._loss(batch, weights, hidden, target_hidden)
        max_norm = self.config.max_gradient_norm
        step.metrics["gradient_norm"] = minimise(loss, self.optimizers["r2d2"], max_norm)
        return step

    def _unroll(self, batch: SequenceBatch) -> list[Tensor]:
        """Returns the online and the target LSTM's (B, sequence_steps + 1, hidden) outputs."""
        config, networks = self.config, (self.acting, self.target)
        stored = batch.columns["memory"][:, 0].split([*self.acting.state_sizes.values()], dim=1)
        codes = self.acting.step_codes(batch.actions, batch.rewards)
        last_steps = torch.cat([stored[2][:, None], codes], dim=1)
        last_steps = last_steps.where(~batch.is_first[..., None], 0)
        memories = [[stored[0][None], stored[1][None]]] * 2
        # An episode can begin only where a state is stored, so each stretch between is one call.
        starts = range(0, config.burn_in_steps + 1, config.sequence_every_steps)
        for start, end in pairwise([*starts, batch.is_first.shape[1]]):
            goes_on, outputs = ~batch.is_first[:, start, None], []
            with torch.set_grad_enabled(start == config.burn_in_steps):
                embeddings = self._embed_stretch(batch, slice(start, end))
                for number, network in enumerate(networks):
                    inputs = torch.cat([embeddings[number], last_steps[:, start:end]], dim=2)
                    memory = [part.where(goes_on, 0).contiguous() for part in memories[number]]
                    output, memories[number] = network.lstm(inputs, tuple(memory))
                    outputs.append(output)
        return outputs

    def _embed_stretch(self, batch: SequenceBatch, steps: slice) -> list[Tensor]:
        """Returns the online and the target network's (B, steps, hidden) embeddings."""
        is_shown = functional.pad(batch.mask, (0, 1)) | functional.pad(batch.mask, (1, 0))
        count, length = (is_shown := is_shown[:, steps]).shape
        places = torch.arange(count * length, device=is_shown.device)
        # A GPU's graph needs fixed shapes, and several learners need equal ones.
        if places.is_cpu and ranks.group.size == 1 and is_shown.any():
            places = places[is_shown.flatten()]
        online, target = [], []
        for part in places.split(_CPU_SLICE_STATES if places.is_cpu else len(places)):
            states = self.augment(
                batch.observations_at(part // length, steps.start + part % length)
            )
            online.append(self.acting.embed(states))
            with torch.no_grad():
                target.append(self.target.embed(states))
        padding = online[0].new_zeros(count * length, self.config.hidden_size)
        return [
            padding.index_copy(0, places, torch.cat(parts)).unflatten(0, (count, length))
            for parts in (online, target)
        ]

    def _loss(
        self, batch: SequenceBatch, weights: Tensor, hidden: Tensor, target_hidden: Tensor
    ) -> tuple[Tensor, AgentStep]:
        config = self.config
        taken, is_real = (each[:, config.burn_in_steps :] for each in (batch.actions, batch.mask))
        all_values = self.acting.action_values(hidden)
        values = all_values[:, :-1].gather(2, taken[..., None])[..., 0]
        with torch.no_grad():
            best = all_values.argmax(2, keepdim=True)
            later = undo_rescaling(self.target.action_values(target_hidden).gather(2, best)[..., 0])
            targets = rescale(batch.n_step_targets(later, config.n_step, config.discount))
            q_value = masked_mean(undo_rescaling(values).flatten(), is_real.flatten())
        errors = (targets - values).where(is_real, 0)
        loss = (weights * errors.square().sum(1)).mean() / 2
        sizes = errors.detach().abs()
        priorities = config.mixed_priority(sizes.amax(1), sizes.sum(1) / is_real.sum(1))
        return loss, AgentStep({"loss/r2d2": loss.detach(), "q_value": q_value}, priorities)
