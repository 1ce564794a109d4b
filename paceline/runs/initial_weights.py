"""`--init-from`: the weights of an earlier run, under the names that a new run's learner uses."""

import logging
from dataclasses import dataclass, replace

import safetensors.numpy

from paceline.settings.reading import flatten, read_config
from paceline.settings.resolve import UserSettings
from paceline.trained.opening import open_policy
from paceline_base.errors import InputError
from paceline_learner.config import AgentConfig
from paceline_services.checkpoints.store import Checkpoints
from paceline_services.planning.config import RunConfig
from paceline_services.planning.plan import RunPlan
from paceline_services.records.policy_file import SavedPolicy
from paceline_services.records.tensor_file import Arrays
from paceline_services.records.weights_source import WeightsSource

log = logging.getLogger(__name__)
_HEAD_KEYS = ("output", "value_min", "value_max")


def _heads_act_alike(earlier: AgentConfig, later: AgentConfig) -> bool:
    """Returns whether the same weights in the two agents' heads would give the same actions."""
    if earlier.head_kind != later.head_kind:
        return False
    shared = (key for key in _HEAD_KEYS if hasattr(earlier, key) and hasattr(later, key))
    return all(getattr(earlier, key) == getattr(later, key) for key in shared)


@dataclass(frozen=True)
class EarlierRun:
    directory: WeightsSource
    policy: SavedPolicy

    def start(self, plan: RunPlan) -> RunPlan:
        if plan.facts.spec != self.policy.spec:
            raise InputError(
                f"{self.directory.name} was trained on {self.policy.spec}, but this run has "
                f"{plan.facts.spec}. Give it that run's env settings, or use --encoder."
            )
        if _heads_act_alike(self.policy.agent, plan.config.agent):
            weights = self._all_networks(plan.config) or self._policy_alone(plan.config)
        else:
            whole = self._policy_alone(plan.config).items()
            weights = {n: array for n, array in whole if n.startswith("agent.acting.encoder.")}
        return replace(plan, initial_weights=weights)

    def _all_networks(self, config: RunConfig) -> Arrays:
        """Returns every weight of the run's checkpoint, if it has the same agent and objective."""
        if not self.directory.is_run:
            log.warning(
                "%s holds a policy alone, so any critic or objective starts untrained.",
                self.directory.name,
            )
            return {}
        aux = read_config(self.directory.config).get("aux.name")
        if (self.policy.agent.name, aux) != (config.agent.name, config.aux.name):
            return {}
        checkpoints = Checkpoints(self.directory.checkpoints)
        checkpoints.load()
        if (learner := checkpoints.read_learner()) is None:
            log.warning("%s has no checkpoint, so only its policy is taken.", self.directory.path)
            return {}
        arrays = safetensors.numpy.load(learner).items()
        return {name.removeprefix("model/"): a for name, a in arrays if name.startswith("model/")}

    def _policy_alone(self, config: RunConfig) -> Arrays:
        weights, layers = {}, config.agent.layers_from.get(self.policy.agent.name, {})
        for name, array in self.policy.weights.items():
            old = next(filter(name.startswith, layers), "")
            weights[f"agent.acting.{layers.get(old, '')}{name.removeprefix(old)}"] = array
        return weights


def open_earlier_run(request: UserSettings, trust: bool) -> EarlierRun | None:
    """Opens the run or policy that `init_from` names, and adds its network sizes to the request."""
    if not (source := request.settings.get("init_from")):
        return None
    if request.settings.get("encoder"):
        raise InputError("--init-from brings its own encoder. Drop it, or drop --encoder.")
    directory, policy = open_policy(str(source), trust=trust)
    request.settings["init_from"] = directory.name
    implied = policy.agent.settings_to_continue()
    request.implied |= flatten({"agent": implied}, str(directory.file))
    return EarlierRun(directory, policy)
