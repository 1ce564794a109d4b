"""Inverse dynamics: predicts the action from the states before and after it."""

from learner.objectives.behaviour_cloning import BehaviourCloning
from learner.objectives.config import (
    InverseDynamicsConfig,
)


class InverseDynamics(BehaviourCloning):
    Config = InverseDynamicsConfig
