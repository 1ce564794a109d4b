"""The base of policies that attend to their last few observations, as LIBERO's and PRISE's do."""

import torch
from torch import Tensor, nn

from paceline_learner.agents.imitation.action_head import ActionHead
from paceline_learner.agents.imitation.config import HistoryPolicyConfig
from paceline_learner.agents.imitation.tokens import Tokenizer
from paceline_learner.augment import Augment
from paceline_learner.colour_jitter import jitter_colours
from paceline_learner.device_batch import DeviceBatch, Observations, unpack_observations
from paceline_learner.networks.transformer import sinusoids
from paceline_learner.policy import Policy, State
from paceline_replay.spec import EnvSpec


class HistoryPolicy(Policy):
    """A policy whose transformer is causal between steps, and open within one."""

    positions: Tensor
    mask: Tensor

    def __init__(self, config: HistoryPolicyConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        width, steps = config.width, config.history_steps
        self.tokenizer = Tokenizer(config, self.encoder)
        block = nn.TransformerEncoderLayer(
            width, config.heads, 4 * width, config.dropout, batch_first=True
        )
        self.transformer = nn.TransformerEncoder(block, config.layers, enable_nested_tensor=False)
        self.head = ActionHead(
            width,
            config.hidden_size,
            spec.action_size,
            config.mixture_modes,
            config.samples_actions,
        )
        self._tokens_per_step = self._count_tokens()
        step_of_token = torch.arange(steps).repeat_interleave(self._tokens_per_step)
        positions = sinusoids(steps, width, config.position_base)[step_of_token]
        self.register_buffer("positions", positions, persistent=False)
        self.register_buffer("mask", step_of_token > step_of_token[:, None], persistent=False)

    @torch.no_grad()
    def _count_tokens(self) -> int:
        blank = torch.zeros(1, *self.spec.observation_shape, dtype=torch.uint8)
        self.eval()
        count = self.embed(unpack_observations(self.spec.fields, blank)).shape[1]
        self.train()
        return count

    def embed(self, observations: Observations) -> Tensor:
        """(B, tokens, width)."""
        return self.tokenizer(self.encoder.field_tokens(observations).values())

    def summarise(self, tokens: Tensor) -> Tensor:
        """(B, T, tokens, width) give the state at each step that has a whole history before it."""
        histories = tokens.unfold(1, self.config.history_steps, 1).permute(0, 1, 4, 2, 3)
        sequences = histories.flatten(2, 3).flatten(0, 1) + self.positions
        newest = self.transformer(sequences, self.mask, is_causal=False)[:, -self._tokens_per_step]
        return newest.unflatten(0, histories.shape[:2])

    def augmented(self, states: Observations, augment: Augment, shared_by: int = 1) -> Observations:
        """Shifts the images and jitters their colours, alike in each run of `shared_by` states."""
        shifted = augment(states, shared_by)
        return jitter_colours(shifted, self.spec.fields, self.config.colour_jitter, shared_by)

    def states(self, batch: DeviceBatch, steps: int, augment: Augment) -> Tensor:
        """Returns the (B, steps, width) states of augmented windows, each with its history."""
        past_states = self.config.history_steps - 1
        length = steps + past_states
        seen = self.augmented(batch.sequences(steps, past_states), augment, shared_by=length)
        return self.summarise(self.embed(seen).unflatten(0, (-1, length)))

    def initial_state(self, batch: int) -> State:
        shape = (batch, self.config.history_steps, self._tokens_per_step, self.config.width)
        return {"history": torch.zeros(shape)}

    def remember(
        self, observations: Observations, state: State, is_first: Tensor
    ) -> tuple[Tensor, State]:
        """The (B, width) state now, and the new history, which an episode's first step fills."""
        newest = self.embed(observations)[:, None]
        moved_on = torch.cat([state["history"][:, 1:], newest], dim=1)
        history = torch.where(is_first.view(-1, 1, 1, 1), newest, moved_on)
        return self.summarise(history)[:, 0], {"history": history}
