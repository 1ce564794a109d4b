"""TraceVLA (Zheng et al., 2024): a policy that is prompted with an image, the same image with the
paths of moving points drawn on it, and the instruction. It answers in binned action tokens."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.imitation.config import TraceVlaConfig
from paceline_learner.agents.imitation.tokens import Tokenizer
from paceline_learner.agents.imitation.traces.drawing import draw_tracks
from paceline_learner.agents.imitation.traces.tracer import Trace, Tracer, is_traced
from paceline_learner.agents.imitation.vision_language import LanguageBackbone, load_backbone
from paceline_learner.device_batch import DeviceBatch, Observations, interleave, map_fields
from paceline_learner.encoders.encoder import Encoder
from paceline_learner.networks.transformer import INITIAL_STD, sinusoids, transformer
from paceline_learner.optimize import adam, minimise
from paceline_learner.policy import Mode, Policy, State
from paceline_replay.datasets.demonstrations import Demonstrations
from paceline_replay.fields import Text
from paceline_replay.spec import EnvSpec

_PERCENTILES = (1, 99)
_MAX_GRADIENT_NORM = 1.0


class ActionBins(nn.Module):
    """Even bins between the data's 1st and 99th percentiles, for each number of an action."""

    low: Tensor
    high: Tensor

    def __init__(self, action_size: int, bins: int) -> None:
        super().__init__()
        self._bins = bins
        self.register_buffer("low", -torch.ones(action_size))
        self.register_buffer("high", torch.ones(action_size))

    def fit(self, actions: np.ndarray) -> None:
        self.low[:], self.high[:] = torch.tensor(np.percentile(actions, _PERCENTILES, axis=0))

    def encode(self, actions: Tensor) -> Tensor:
        shares = (actions - self.low) / (self.high - self.low).clamp(min=1e-8)
        return (shares.clamp(0, 1) * self._bins).long().clamp(max=self._bins - 1)

    def decode(self, tokens: Tensor) -> Tensor:
        return self.low + (tokens + 0.5) / self._bins * (self.high - self.low)


class SmallBackbone(nn.Module):
    """A causal transformer from scratch. An instruction reaches it as the encoder's token."""

    def __init__(self, config: TraceVlaConfig, encoder: Encoder) -> None:
        super().__init__()
        self.width = config.width
        self.tokenizer = Tokenizer(config, encoder)
        self.mention = nn.Embedding(2, config.width)
        self.blocks = transformer(config.width, config.layers, config.heads)
        self.norm = nn.LayerNorm(config.width)

    def tokens_of(self, fields: Iterable[Tensor]) -> Tensor:
        return self.tokenizer(fields)

    def prompt(self, instructions: Sequence[str], has_trace: Tensor) -> tuple[Tensor, Tensor]:
        return self.mention(has_trace.long())[:, None], torch.ones_like(has_trace)[:, None]

    def forward(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        return self.norm(self.blocks(tokens + sinusoids(*tokens.shape[1:]).to(tokens.device)))


class TraceVlaPolicy(Policy):
    backbone: SmallBackbone | LanguageBackbone

    def __init__(self, config: TraceVlaConfig, spec: EnvSpec) -> None:
        if config.backbone == "small":
            super().__init__(config, spec)
            self.backbone = SmallBackbone(config, self.encoder)
        else:
            vision, language = load_backbone(config, spec)
            super().__init__(config, spec, vision)
            self.backbone = language
        self._camera = config.traced_camera(spec.fields)
        self._channels = (image := spec.fields.images[self._camera]).channels
        self.tracer = Tracer(config, image)
        width, bins = self.backbone.width, config.action_bins
        self.separator = nn.Parameter(INITIAL_STD * torch.randn(1, 1, width))
        self.bins = ActionBins(spec.action_size, bins)
        self.action_embedding, self.head = nn.Embedding(bins, width), nn.Linear(width, bins)
        nn.init.normal_(self.action_embedding.weight, std=INITIAL_STD)

    def newest_frames(self, observations: Observations) -> Observations:
        return self.spec.fields.by_name(observations)[self._camera][:, -self._channels :]

    def with_traces(self, observations: Observations, tracks: np.ndarray) -> Observations:
        traced = map_fields(Tensor.clone, observations)
        frames = self.newest_frames(traced)
        frames.copy_(torch.tensor(np.array(list(map(draw_tracks, frames.cpu().numpy(), tracks)))))
        return traced

    def _instructions(self, pairs: Observations, count: int) -> list[str]:
        values = self.spec.fields.by_name(pairs)
        for name, field in self.spec.fields.items():
            if isinstance(field, Text):
                return [Text.decode(codes) for codes in values[name][::2].cpu().numpy()]
        return [self.config.instruction] * count

    def prompt(self, pairs: Observations, has_trace: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the prompt's tokens, and a mask that is false at padding. In `pairs`, each plain
        observation is followed by its traced one."""
        backbone, fields = self.backbone, self.encoder.field_tokens(pairs)
        images = backbone.tokens_of([fields.pop(self._camera)])
        seen = [images[::2], self.separator.expand(len(has_trace), -1, -1), images[1::2]]
        seen += [backbone.tokens_of(tokens[::2] for tokens in fields.values())] if fields else []
        words, is_word = backbone.prompt(self._instructions(pairs, len(has_trace)), has_trace)
        tokens = torch.cat([*seen, words], dim=1)
        return tokens, functional.pad(is_word, (tokens.shape[1] - words.shape[1], 0), value=True)

    def logits(self, prompt: Tensor, is_real: Tensor, earlier: Tensor) -> Tensor:
        """(B, n + 1, bins): of the first action token, and of the one after each of n `earlier`."""
        tokens = torch.cat([prompt, self.action_embedding(earlier)], dim=1)
        hidden = self.backbone(tokens, functional.pad(is_real, (0, earlier.shape[1]), value=True))
        return self.head(hidden[:, prompt.shape[1] - 1 :])

    def initial_state(self, batch: int) -> State:
        return _as_state([self.tracer.start()] * batch)

    def act(
        self, observations: Observations, state: State, is_first: Tensor, mode: Mode
    ) -> tuple[np.ndarray, State]:
        frames, device = self.newest_frames(observations).numpy(force=True), is_first.device
        traces = [self.tracer.step(_trace(state, row), frame) for row, frame in enumerate(frames)]
        tracks = np.stack([trace.tracks for trace in traces])
        state = {name: column.to(device) for name, column in _as_state(traces).items()}
        pairs = interleave([observations, self.with_traces(observations, tracks)])
        prompt, is_real = self.prompt(pairs, torch.tensor(is_traced(tracks)).to(device))
        chosen = torch.zeros(len(frames), 0, dtype=torch.int64, device=device)
        for _ in range(self.spec.action_size):
            chosen = torch.cat([chosen, self.logits(prompt, is_real, chosen)[:, -1:].argmax(2)], 1)
        return self.bins.decode(chosen).numpy(force=True), state

    def view(self, state: State, row: int) -> np.ndarray:
        trace = _trace(state, row)
        return draw_tracks(trace.recent_frames[-1], trace.tracks)


def _as_state(traces: Sequence[Trace]) -> State:
    columns = zip(Trace._fields, zip(*traces, strict=True), strict=True)
    return {name: torch.from_numpy(np.stack(column)) for name, column in columns}


def _trace(state: State, row: int) -> Trace:
    return Trace(*(state[name][row].numpy(force=True) for name in Trace._fields))


class TraceVla(Agent):
    Config, Policy = TraceVlaConfig, TraceVlaPolicy
    acting: TraceVlaPolicy

    def __init__(self, config: TraceVlaConfig, context: AgentContext) -> None:
        super().__init__(config, context)
        rate, decay = config.learning_rate, config.weight_decay
        self.optimizers = {"tracevla": adam(self.acting.parameters(), rate, weight_decay=decay)}

    def use_data(self, demonstrations: Demonstrations) -> None:
        self._demonstrations = demonstrations
        self.acting.bins.fit(np.concatenate([episode.actions() for episode in demonstrations]))

    @cached_property
    def _tracks(self) -> np.ndarray:
        """The tracks that the policy's tracer would hold at each row of the data."""
        policy, data = self.acting, self._demonstrations
        tracks = np.repeat(policy.tracer.start().tracks[None], data.rows, axis=0)
        for episode in data if self.config.traces else ():
            frames = policy.newest_frames(policy.spec.fields.unpack(episode.observations()))
            tracks[episode.rows] = policy.tracer.of_episode(frames)
        return tracks

    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        assert batch.data_rows is not None
        policy, observations = self.acting, batch.states[0]
        tracks = self._tracks[batch.data_rows.cpu().numpy()]
        tracks[(torch.rand((len(tracks),), device="cpu") < self.config.trace_dropout).numpy()] = -1
        has_trace = torch.tensor(is_traced(tracks), device=weights.device)
        pairs = interleave([observations, policy.with_traces(observations, tracks)])
        targets = policy.bins.encode(batch.actions[:, 0])
        logits = policy.logits(*policy.prompt(self.augment(pairs, 2), has_trace), targets[:, :-1])
        loss = functional.cross_entropy(logits.mT, targets)
        metrics = {
            "loss/action_tokens": loss,
            "gradient_norm": minimise(loss, self.optimizers["tracevla"], _MAX_GRADIENT_NORM),
            "token_accuracy": (logits.argmax(2) == targets).float().mean(),
            "traced_share": has_trace.float().mean(),
        }
        return AgentStep(metrics, weights)
