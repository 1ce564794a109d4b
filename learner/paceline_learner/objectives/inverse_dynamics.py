"""Inverse dynamics: predicts the action from the states before and after it."""

from paceline_learner.objectives.behaviour_cloning import BehaviourCloning
from paceline_learner.objectives.config import InverseDynamicsConfig


class InverseDynamics(BehaviourCloning):
    Config = InverseDynamicsConfig
