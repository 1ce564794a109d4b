"""A policy that sleeps for as long as a forward pass would take, and then acts at random."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from torch import Tensor

from paceline_actors.config import ActorConfig
from paceline_learner.agents.registry import AGENTS, make_policy
from paceline_learner.config import AgentConfig
from paceline_learner.policy import Mode, Policy, State
from paceline_replay.spec import EnvSpec


def policy_builder(actor: ActorConfig) -> Callable[[AgentConfig, EnvSpec], Policy]:
    """Returns what builds a run's policy: the sleeping one, if the settings ask for it."""

    def make_sleeping_policy(config: AgentConfig, spec: EnvSpec) -> Policy:
        real: Any = AGENTS.load(config.name).Policy
        declared = config.columns(spec)

        class SleepingPolicy(real):
            """A policy with the real one's layers, whose weights cost as much to send and load."""

            acts_by_row = True

            def initial_state(self, batch: int) -> State:
                return {}

            def act(
                self, observations: Any, state: State, is_first: Tensor, mode: Mode
            ) -> tuple[np.ndarray, State]:
                time.sleep(actor.simulated_pass_seconds(rows := len(is_first)))
                for name, column in declared.items():
                    mode.record(name, column.filled(rows))
                return spec.random_actions(mode.rng_of(0), rows), state

        return SleepingPolicy(config, spec)

    return make_sleeping_policy if actor.simulated_forward_seconds else make_policy
