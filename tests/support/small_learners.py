"""Learners small enough to inspect, and random batches for them. Needs torch alone."""

import torch

from learner.config import DrQV2Config, LearnerConfig, RainbowConfig
from learner.device_batch import DeviceBatch
from learner.learner import Learner
from learner.objectives.config import ObjectiveConfig, SimTprConfig, TacoConfig
from learner.plan import LearnerPlan
from replay.spec import EnvSpec

BATCH = 6
SIZE = 20
PAIRS = [(agent, aux) for agent in ("drqv2", "rainbow") for aux in ("none", "taco", "simtpr")]


def make_spec(agent):
    return EnvSpec(1, SIZE, 2, "repeat", discrete=agent == "rainbow", action_size=4)


def make_plan(
    agent, aux="none", agent_options=None, prioritized=False, learner_options=None, **aux_options
):
    options = {"encoder": "small", "hidden_size": 16, **(agent_options or {})}
    agent_config = (DrQV2Config if agent == "drqv2" else RainbowConfig)(**options)
    kind, small = {
        "none": (ObjectiveConfig, {}),
        "taco": (TacoConfig, {"hidden_size": 16, "feature_size": 8}),
        "simtpr": (SimTprConfig, {"width": 16, "heads": 2, "sequence_states": 4}),
    }[aux]
    learner = LearnerConfig(batch_size=BATCH, rank_states=8, **learner_options or {})
    return LearnerPlan(learner, agent_config, kind(name=aux, **small | aux_options), prioritized)


def make_learner(agent, aux="none", device="cpu", seed=0, **options):
    return Learner(make_plan(agent, aux, **options), make_spec(agent), torch.device(device), seed)


def make_batch(agent, lengths=(3, 3, 3, 3, 2, 1), seed=0, device="cpu"):
    generator, count = torch.Generator().manual_seed(seed), len(lengths)
    shape = (count, *make_spec(agent).observation_shape)
    states = {
        k: torch.randint(256, shape, dtype=torch.uint8, generator=generator) for k in range(4)
    }
    tensors = [
        torch.randint(4, (count, 3), generator=generator)
        if agent == "rainbow"
        else torch.rand(count, 3, 4, generator=generator) * 2 - 1,
        torch.rand(count, 3, generator=generator),
        torch.tensor(lengths),
        torch.arange(count) == count - 1,
        torch.rand(count, generator=generator).double(),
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
