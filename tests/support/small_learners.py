"""Learners small enough to inspect, and random batches for them. Needs torch alone."""

import torch

from learner.config import AGENT_CONFIGS, LearnerConfig
from learner.device_batch import DeviceBatch
from learner.learner import Learner
from learner.objectives.registry import config_class
from learner.plan import LearnerPlan
from replay.batch import NEARBY
from replay.spec import EnvSpec

BATCH = 6
SIZE = 20
PAIRS = [(agent, aux) for agent in ("drqv2", "rainbow") for aux in ("none", "taco", "simtpr")]


def make_spec(agent):
    return EnvSpec(1, SIZE, 2, "repeat", discrete=agent == "rainbow", action_size=4)


def _small(kind):
    sizes = {"width": 16, "sequence_states": 4, "steps": 3, "context_steps": 3, "latent_size": 5}
    return {key: size for key, size in (sizes | {"heads": 2}).items() if key in kind.model_fields}


def make_plan(
    agent, aux="none", agent_options=None, prioritized=False, learner_options=None, **aux_options
):
    options = {"encoder": "small", "hidden_size": 16, **(agent_options or {})}
    agent_config = AGENT_CONFIGS[agent](**_small(AGENT_CONFIGS[agent]) | options)
    kind = config_class(aux)
    small = _small(kind) | (
        {"hidden_size": 16, "feature_size": 8} if "feature_size" in kind.model_fields else {}
    )
    learner = LearnerConfig(batch_size=BATCH, rank_states=8, **learner_options or {})
    return LearnerPlan(learner, agent_config, kind(name=aux, **small | aux_options), prioritized)


def make_learner(agent, aux="none", device="cpu", seed=0, pretrained=None, **options):
    plan = make_plan(agent, aux, **options)
    return Learner(plan, make_spec(agent), torch.device(device), seed, pretrained)


def make_batch(agent, lengths=(3, 3, 3, 3, 2, 1), seed=0, device="cpu"):
    generator, count = torch.Generator().manual_seed(seed), len(lengths)
    shape = (count, *make_spec(agent).observation_shape)
    states = {
        k: torch.randint(256, shape, dtype=torch.uint8, generator=generator)
        for k in (*range(4), NEARBY)
    }
    tensors = [
        torch.randint(4, (count, 3), generator=generator)
        if agent == "rainbow"
        else torch.rand(count, 3, 4, generator=generator) * 2 - 1,
        torch.rand(count, 3, generator=generator),
        torch.tensor(lengths),
        torch.arange(count) == count - 1,
        torch.rand(count, generator=generator).double(),
        torch.arange(count) + 5.0,
    ]
    return DeviceBatch(
        {k: s.to(device) for k, s in states.items()}, *(t.to(device) for t in tensors)
    )


def moved_by(module, action):
    """The names of the parameters that `action` changes."""
    before = {name: p.detach().clone() for name, p in module.named_parameters()}
    action()
    return {name for name, p in module.named_parameters() if not torch.equal(p, before[name])}


def owners(names, depth):
    return {".".join(name.split(".")[:depth]) for name in names}
