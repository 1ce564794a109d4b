"""Learners small enough to inspect, and random batches for them. Needs torch alone."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import _disable_current_modes

from paceline_learner import ranks
from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.device_batch import DeviceBatch, SequenceBatch
from paceline_learner.encoders.config import covering_side
from paceline_learner.learner import Learner
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.plan import LearnerPlan
from paceline_replay.batch import NEARBY, past
from paceline_replay.datasets.demonstrations import Demonstrations
from paceline_replay.spec import EnvSpec

BATCH = 6
SIZE = 20
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)]
LENGTHS = (3, 3, 3, 3, 2, 1)
DISCRETE_AGENTS = ("rainbow", "spr", "bbf", "btr", "r2d2")
LIKE_BBF = {"shared_hidden": True, "noisy_std": 0, "acts_with_target": True, "target_rate": 0.1}
PAIRS = [(agent, aux) for agent in ("drqv2", "rainbow") for aux in ("none", "taco", "simtpr")]


def make_spec(agent):
    return EnvSpec.of_square_image(1, SIZE, 2, "repeat", agent in DISCRETE_AGENTS, action_size=4)


def _small(kind):
    sizes = {"width": 16, "sequence_states": 4, "steps": 3, "context_steps": 3, "latent_size": 5}
    sizes |= {"history_steps": 2, "chunk_steps": 3, "play_steps": 2, "embedding_tokens": 2}
    sizes |= {"fusion_layers": 1, "trace_steps": 3, "vocabulary_size": 14}
    sizes |= {"predicted_steps": 2, "n_step": 3, "n_step_end": 1, "anneal_updates": 2}
    sizes |= {"model_hidden_size": 16, "action_code_size": 4, "sequence_steps": 3}
    sizes |= {"burn_in_steps": 2, "sequence_every_steps": 2}
    sizes |= {"model_steps": 3} if "debiased" in kind.model_fields else {}
    return {key: size for key, size in (sizes | {"heads": 2}).items() if key in kind.model_fields}


def make_plan(
    agent, aux="none", agent_options=None, prioritized=False, learner_options=None, **aux_options
):
    options = {"encoder": "small", "hidden_size": 16, **(agent_options or {})}
    agent_config = AGENTS.config_class(agent)(**_small(AGENTS.config_class(agent)) | options)
    kind = OBJECTIVES.config_class(aux)
    small = _small(kind) | (
        {"hidden_size": 16, "feature_size": 8} if "feature_size" in kind.model_fields else {}
    )
    learner = LearnerConfig(batch_size=BATCH, rank_states=8, **learner_options or {})
    return LearnerPlan(learner, agent_config, kind(name=aux, **small | aux_options), prioritized)


def make_learner(agent, aux="none", device="cpu", seed=0, pretrained=None, **options):
    plan = make_plan(agent, aux, **options)
    learner = Learner(plan, make_spec(agent), torch.device(device), seed, pretrained)
    if agent == "tracevla":  # It looks up each row's trace.
        learner.agent.use_data(Demonstrations([RandomDemonstration(slice(0, BATCH))], BATCH))
    return learner


@dataclass
class RandomDemonstration:
    rows: slice

    def _drawn(self):
        rng = np.random.default_rng(self.rows.start)
        steps = self.rows.stop - self.rows.start
        images = rng.integers(256, size=(steps, 2, SIZE, SIZE), dtype=np.uint8)
        return images, rng.uniform(-1, 1, (steps, 4)).astype(np.float32)

    def observations(self):
        return self._drawn()[0]

    def actions(self):
        return self._drawn()[1]


def make_batch(agent, lengths=LENGTHS, seed=0, device="cpu", window=None):
    """With a `window`, just what replay would give for it, padded as replay pads.

    Without one it has three steps and every state, and its padding is as random as the rest.
    """
    if agent == "r2d2" and (window is None or window.is_sequence):
        return make_sequences(lengths, seed, device)
    generator, count = torch.Generator().manual_seed(seed), len(lengths)
    shape = (count, *make_spec(agent).observation_shape)
    steps = max(3, window.steps if window else 0)
    states = {
        k: torch.randint(256, shape, dtype=torch.uint8, generator=generator)
        for k in (*range(steps + 1), NEARBY)
    }
    actions = (
        torch.randint(4, (count, steps), generator=generator)
        if agent in DISCRETE_AGENTS
        else torch.rand(count, steps, 4, generator=generator) * 2 - 1
    )
    rewards = torch.rand(count, steps, generator=generator)
    lengths, terminal = torch.tensor(lengths), torch.arange(count) == count - 1
    states[past(1)] = states[NEARBY].flip(0)
    for row, length in enumerate(lengths.tolist() if window else ()):
        actions[row, length:], rewards[row, length:] = 0, 0
        for offset in range(length + 1, steps + 1):
            states[offset][row] = states[length][row]
    probabilities = torch.rand(count, generator=generator).double()
    columns = {"actions": actions, "rewards": rewards, "lengths": lengths, "terminal": terminal}
    columns |= {"probabilities": probabilities, "returns_to_go": torch.arange(count) + 5.0}
    columns["data_rows"] = torch.arange(count)
    if agent == "mrq":
        columns["mean_absolute_reward"] = torch.full((count,), 0.5 + seed)
    batch = DeviceBatch(*({k: v.to(device) for k, v in part.items()} for part in (states, columns)))
    return cut_to(window, batch) if window else batch


def make_sequences(lengths, seed, device):
    """Sequences of the small R2D2: 2 steps of burn-in, and 3 more. The first begins an episode."""
    generator, count = torch.Generator().manual_seed(seed), len(lengths)
    shape = (count * 6, *make_spec("r2d2").observation_shape)
    lengths, steps, is_new = torch.tensor(lengths), torch.arange(-2, 4), torch.arange(count) == 0
    columns = {
        "actions": torch.randint(4, (count, 5), generator=generator),
        "rewards": torch.rand(count, 5, generator=generator),
        "memory": torch.rand(count, 3, 2 * 16 + 5, generator=generator),
        "probabilities": torch.rand(count, generator=generator).double(),
        "lengths": lengths,
        "mask": (steps[:5] < lengths[:, None]) & ~(is_new[:, None] & (steps[:5] < 0)),
        "is_first": is_new[:, None] & (steps <= 0),
        "terminal": (steps[:5] == lengths[:, None] - 1) & (lengths[:, None] == 1),
    }
    images = torch.randint(256, shape, dtype=torch.uint8, generator=generator)
    return SequenceBatch.of_rows(images.to(device), {k: v.to(device) for k, v in columns.items()})


def cut_to(window, batch):
    return replace(batch, states={key: batch.states[key] for key in window.keys}).with_columns(
        actions=batch.actions[:, : window.steps],
        rewards=batch.rewards[:, : window.steps],
        lengths=batch.lengths.clamp(max=window.steps),
        terminal=batch.terminal & (batch.lengths <= window.steps),
    )


def batches_for(learner, lengths=LENGTHS, seed=0):
    """The batches that the learner asks of replay, each with its own window and no more."""
    plan = learner._plan
    return {
        name: make_batch(plan.agent.name, lengths, seed, learner.device, request.window)
        for name, request in plan.requests(learner.updates).items()
    }


def replaying(work):
    """Stands for a CUDA graph on a CPU: each replay runs the work, and writes over one result."""
    with ranks.alone():
        result = work()

    def replay():
        with _disable_current_modes():  # A graph's kernels are no calls from the host.
            fresh = work()
            result.priorities.copy_(fresh.priorities)
            for name, values in fresh.columns.items():
                result.columns[name].copy_(values)
            for name, value in fresh.metrics.items():
                result.metrics[name].copy_(value)

    return replay, result


def moved_by(module, action):
    """The names of the parameters that `action` changes."""
    before = {name: p.detach().clone() for name, p in module.named_parameters()}
    action()
    return {name for name, p in module.named_parameters() if not torch.equal(p, before[name])}


def owners(names, depth):
    return {".".join(name.split(".")[:depth]) for name in names}


def with_margin(encoder_name, images):
    """The images with the black rows and columns that a built-in encoder adds to read them all."""
    rows, columns = (covering_side(encoder_name, side) - side for side in images.shape[2:])
    return torch.nn.functional.pad(images, (0, columns, 0, rows))
