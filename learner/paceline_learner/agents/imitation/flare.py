"""FLARE (Zheng et al., 2025): a flow-matching policy over action chunks, whose future tokens learn
the embedding of the observation at the chunk's end."""

import copy
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.imitation.config import FlareConfig
from paceline_learner.agents.imitation.flow import FlowBlock, TimeCode, TimedNorm, draw_times
from paceline_learner.agents.imitation.tokens import Tokenizer
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.encoders.encoder import VECTORS
from paceline_learner.networks.layers import masked_mean, mlp
from paceline_learner.networks.transformer import INITIAL_STD, transformer
from paceline_learner.optimize import adam, follow, minimise
from paceline_learner.policy import Mode, Policy, State
from paceline_replay.datasets.demonstrations import Demonstrations
from paceline_replay.spec import EnvSpec

_BETAS = (0.95, 0.999)


def _learned_tokens(count: int, width: int) -> nn.Parameter:
    return nn.Parameter(INITIAL_STD * torch.randn(1, count, width))


def _swish_mlp(inputs: int, width: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, width), nn.SiLU(), nn.Linear(width, width))


class Embedding(nn.Module):
    """Fuses the tokens of images and text, and compresses them with learned queries."""

    def __init__(self, config: FlareConfig, tokenizer: Tokenizer) -> None:
        super().__init__()
        width, heads = config.width, config.heads
        self.tokenizer = tokenizer
        self.fusion = transformer(width, config.fusion_layers, heads, causal=False)
        self.queries = _learned_tokens(config.embedding_tokens, width)
        self.compression = nn.TransformerDecoderLayer(
            width, heads, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True
        )
        self.norm = nn.LayerNorm(width)

    def forward(self, fields: dict[str, Tensor]) -> Tensor:
        """The vectors are the robot's state and no part of it, unless they are all there is."""
        seen = [tokens for name, tokens in fields.items() if name != VECTORS or len(fields) == 1]
        fused = self.fusion(self.tokenizer(seen))
        return self.norm(self.compression(self.queries.expand(fused.shape[0], -1, -1), fused))


class FlowPolicy(Policy):
    def __init__(self, config: FlareConfig, spec: EnvSpec) -> None:
        super().__init__(config, spec)
        width, hidden = config.width, config.hidden_size
        self.embedding = Embedding(config, Tokenizer(config, self.encoder))
        self.state_encoder = mlp(self.encoder.token_size, hidden, width)
        self.missing_state = _learned_tokens(1, width)
        self.time_code, self.time_encoder = TimeCode(width), _swish_mlp(width, width)
        self.action_input = nn.Linear(spec.action_size, width)
        self.action_encoder = _swish_mlp(2 * width, width)
        self.action_positions = _learned_tokens(config.chunk_steps, width)
        self.blocks = nn.ModuleList(FlowBlock(width, config.heads) for _ in range(config.layers))
        self.output_norm, self.decoder = TimedNorm(width), mlp(width, hidden, spec.action_size)
        self.future_tokens = None
        if config.alignment_weight:
            self.future_tokens = _learned_tokens(config.embedding_tokens, width)

    def perceive(self, observations: Observations) -> tuple[Tensor, Tensor]:
        """The observation's embedding, and its (B, 1, width) state token."""
        fields = self.encoder.field_tokens(observations)
        embedding = self.embedding(fields)
        if VECTORS in fields:
            return embedding, self.state_encoder(fields[VECTORS])
        return embedding, self.missing_state.expand(embedding.shape[0], -1, -1)

    def velocity(
        self, embedding: Tensor, state: Tensor, noisy: Tensor, times: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Returns the velocity of (B, steps, A) noisy actions, and the future tokens as the
        alignment's block leaves them."""
        steps, code = self.config.chunk_steps, self.time_code(times)
        joined = torch.cat([self.action_input(noisy), code.expand(-1, steps, -1)], dim=2)
        parts = [state, self.action_encoder(joined) + self.action_positions]
        if self.future_tokens is not None:
            parts.append(self.future_tokens.expand(state.shape[0], -1, -1))
        tokens = aligned = torch.cat(parts, dim=1)
        time = self.time_encoder(code)
        for number, block in enumerate(self.blocks, 1):
            tokens = block(tokens, time, embedding if number % 2 else None)
            aligned = tokens if number == self.config.alignment_layer else aligned
        return self.decoder(self.output_norm(tokens[:, 1 : 1 + steps], time)), aligned[
            :, 1 + steps :
        ]

    def integrate(self, observations: Observations, noise: Tensor) -> Tensor:
        """Euler steps from the noise to a chunk of actions."""
        embedding, state = self.perceive(observations)
        chunk, count = noise, self.config.flow_steps
        for step in range(count):
            times = torch.full((len(noise),), step / count, device=noise.device)
            chunk = chunk + self.velocity(embedding, state, chunk, times)[0] / count
        return chunk

    def initial_state(self, batch: int) -> State:
        return {
            "action_chunk": torch.zeros(batch, self.config.chunk_steps, self.spec.action_size),
            "steps_played": torch.full((batch,), self.config.play_steps),
        }

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        chunk, played = state["action_chunk"], state["steps_played"]
        if (is_due := played >= self.config.play_steps).any():
            drawn = np.zeros(chunk.shape, np.float32)
            for row in np.flatnonzero(is_due.numpy(force=True)):
                drawn[row] = mode.rng_of(row).standard_normal(chunk.shape[1:])
            noise = torch.from_numpy(drawn).to(chunk.device)
            chunk = torch.where(is_due[:, None, None], self.integrate(observations, noise), chunk)
            played = played.where(~is_due, 0)
        actions = chunk[torch.arange(len(chunk), device=chunk.device), played]
        return actions.numpy(force=True), {"action_chunk": chunk, "steps_played": played + 1}


class Flare(Agent):
    Config, Policy = FlareConfig, FlowPolicy
    traceable = True
    loss_methods = ("_losses",)
    acting: FlowPolicy
    target: Any  # A slowly following copy of the encoder and the embedding.

    def __init__(self, config: FlareConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        self._first_video_row: int | None = None
        if config.alignment_weight:
            self.future_head = mlp(config.width, config.hidden_size, config.width)
            self.target = copy.deepcopy(self._online()).requires_grad_(False)
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizers = {"flare": adam(self.parameters(), rate, weight_decay=decay, betas=_BETAS)}

    def _online(self) -> nn.ModuleDict:
        return nn.ModuleDict({"encoder": self.acting.encoder, "embedding": self.acting.embedding})

    def use_data(self, demonstrations: Demonstrations) -> None:
        self._first_video_row = demonstrations.rows

    def schedule(self, global_step: int, updates: int) -> None:
        if self.config.alignment_weight and not updates:  # It may start from another run's weights.
            self.target.load_state_dict(self._online().state_dict())

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        losses, measures = self._losses(batch)
        norm = minimise(torch.stack(list(losses.values())).sum(), self.optimizers["flare"])
        if self.config.alignment_weight:
            follow(self.target, self._online(), self.config.target_rate)
        return AgentStep(losses | measures | {"gradient_norm": norm}, weights)

    def _losses(self, batch: DeviceBatch) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """A video has no action and no state: it gives pure noise, and a learned state token."""
        policy, steps = self.acting, self.config.chunk_steps
        actions, has_actions = batch.actions[:, :steps], torch.ones_like(batch.terminal)
        if self._first_video_row is not None and batch.data_rows is not None:
            has_actions = batch.data_rows < self._first_video_row
        embedding, state = policy.perceive(self.augment(batch.states[0]))
        state = torch.where(has_actions[:, None, None], state, policy.missing_state)
        noise, times = torch.randn_like(actions), draw_times(actions.shape[0], actions.device)
        times = times * has_actions
        noisy = torch.lerp(noise, actions, times[:, None, None])
        velocity, future = policy.velocity(embedding, state, noisy, times)
        errors = (velocity - (actions - noise)).square().mean(2)
        is_taught = batch.real_steps(steps) & has_actions[:, None]
        losses = {"loss/flow": masked_mean(errors.flatten(), is_taught.flatten())}
        if not self.config.alignment_weight:
            return losses, {}
        with torch.no_grad():
            later = self.target.encoder.field_tokens(batch.states[steps])
            targets = self.target.embedding(later)
        is_reached = batch.lengths >= steps
        cosine = functional.cosine_similarity(self.future_head(future), targets, dim=2).mean(1)
        losses["loss/alignment"] = self.config.alignment_weight * masked_mean(
            1 - cosine, is_reached
        )
        unchanged = functional.cosine_similarity(embedding.detach(), targets, dim=2).mean(1)
        # Alignment teaches something only where it beats taking the present for the future.
        return losses, {
            "future_cosine": masked_mean(cosine.detach(), is_reached),
            "present_cosine": masked_mean(unchanged, is_reached),
        }
