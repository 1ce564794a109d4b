"""Learners on small vector tasks, fed with one-step windows that a test makes up."""

import torch

from paceline_learner.agents.registry import AGENTS
from paceline_learner.config import LearnerConfig
from paceline_learner.device_batch import DeviceBatch
from paceline_learner.learner import Learner
from paceline_learner.objectives.config import ObjectiveConfig
from paceline_learner.plan import LearnerPlan
from paceline_replay.fields import Fields, Vector
from paceline_replay.spec import EnvSpec

ROWS = 64


def vector_learner(agent, discrete, **settings):
    """Its task has two numbers and two actions."""
    spec = EnvSpec(Fields({"state": Vector(2)}), 1, "repeat", discrete, action_size=2)
    config = AGENTS.config_class(agent)(
        **{"hidden_size": 32, "field_size": 32, "n_step": 1} | settings
    )
    plan = LearnerPlan(LearnerConfig(batch_size=ROWS), config, ObjectiveConfig(), prioritized=False)
    return Learner(plan, spec, torch.device("cpu"), seed=0)


def one_step(states, actions, rewards, later=None, **columns):
    """Without `later` states, each step ends its episode."""
    columns |= {"actions": actions[:, None], "rewards": rewards[:, None]}
    columns["lengths"] = torch.ones(len(states), dtype=torch.int64)
    columns["terminal"] = torch.full((len(states),), later is None)
    return {"agent": DeviceBatch({0: states, 1: states if later is None else later}, columns)}
