"""Turns batches into updates. It knows neither where they come from nor where weights go."""

import hashlib
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from learner.acceleration import Accelerator, Batches, Step
from learner.agents.base import ActingNetwork, Agent, AgentStep
from learner.agents.drqv2 import DrQV2
from learner.agents.registry import acting_network, make_agent
from learner.device_batch import DeviceBatch
from learner.diagnostics.clipping import CLIPPED_SHARE, ClippingWatch
from learner.diagnostics.collapse import feature_rank, mean_similarity, warn_of_collapse
from learner.divergence import require_finite
from learner.hardware.snapshots import WeightsCopy
from learner.networks.encoders import Encoder
from learner.objectives.base import Objective, ObjectiveContext
from learner.objectives.registry import objective_class
from learner.objectives.taco import Taco
from learner.optimize import minimise
from learner.plan import LearnerPlan
from learner.state import export_state, import_state, load_arrays, to_arrays
from replay.spec import EnvSpec

_RANK_SLICE_STATES = 64


class Learner:
    def __init__(
        self,
        plan: LearnerPlan,
        spec: EnvSpec,
        device: torch.device,
        seed: int,
        pretrained: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        torch.manual_seed(seed)
        self.device = device
        self.updates = 0
        self._plan, self._spec = plan, spec
        acting = acting_network(plan.agent, spec)
        self.encoder = acting.encoder
        if pretrained is not None:  # Before any target network copies it.
            load_arrays(self.encoder, pretrained)
        self.objective: Objective | None = None
        if plan.aux.name != "none":
            context = ObjectiveContext(spec, plan.agent, self.encoder)
            self.objective = objective_class(plan.aux.name)(plan.aux, context).to(device)
        self.agent = self._make_agent(acting)
        self.modules = nn.ModuleDict({"agent": self.agent})
        self.optimizers = dict(self.agent.optimizers)
        if self.objective is not None:
            self.modules["aux"] = self.objective
        if plan.fused:
            assert isinstance(self.agent, DrQV2) and isinstance(self.objective, Taco)
            self.agent.join(self.objective, self.objective.shared_losses)
        elif self.objective is not None:
            trained = nn.ModuleList([self.encoder, self.objective]).parameters()
            self.optimizers["aux"] = self.objective.make_optimizer(
                [parameter for parameter in trained if parameter.requires_grad],
                plan.aux.learning_rate or plan.agent.learning_rate,
            )
        for module in self.modules.modules():
            if isinstance(module, Encoder):
                module.bf16 = plan.learner.bf16
        self._importance_exponent = torch.zeros((), device=device)
        self._sums: dict[str, Tensor] = {}
        self._summed_updates = 0
        self._measured: dict[str, float] = {}
        self._has_collapsed = False
        self._clipping = ClippingWatch()
        self.update_path: str | None = None  # Chosen at the first update, which is slow.
        self._chosen_step: Step | None = None

    def _make_agent(self, acting: ActingNetwork) -> Agent:
        supplied = None if self.objective is None else self.objective.critic_action_encoder()
        return make_agent(self._plan.agent, self._spec, acting, supplied, self.device)

    def _reset_heads(self) -> None:
        """In place, where optimisers and a captured graph expect them. Adam's moments stay."""
        fresh = self._make_agent(acting_network(self._plan.agent, self._spec)).state_dict()
        heads = {name: tensor for name, tensor in fresh.items() if ".encoder." not in name}
        self.agent.load_state_dict(heads, strict=False)

    def update(
        self, batches: Mapping[str, DeviceBatch], global_step: int, importance_exponent: float
    ) -> Tensor:
        """One update on the batches of `LearnerPlan.requests`. Returns the new priorities."""
        if self._plan.learner.simulated_update_seconds:  # The updater lets the time pass.
            self.updates, self.update_path = self.updates + 1, "simulated"
            return torch.ones(len(batches["agent"].lengths))
        agent = self._plan.agent
        if (
            agent.encoder_mode == "reset"
            and self.updates % agent.reset_every_updates == 0 < self.updates
        ):
            self._reset_heads()
        self.agent.schedule(global_step, self.updates)
        self._importance_exponent.fill_(importance_exponent)
        if "rank" in batches:
            self.measure_features(batches["rank"].states[0])
        both = (batches["agent"], batches.get("aux", batches["agent"]))
        if self._chosen_step is None:
            self._chosen_step, self.update_path = self.accelerate(self._step, both)
        step = self._chosen_step(*both)
        for name, value in step.metrics.items():
            self._sums[name] = self._sums.get(name, 0) + value.float()
        self._summed_updates += 1
        self.updates += 1
        return step.priorities

    def accelerate(self, eager: Step, batches: Batches) -> tuple[Step, str]:
        losses: list[tuple[nn.Module, str]] = [(self.agent, m) for m in self.agent.loss_methods]
        if self.objective is not None:
            if not self.objective.traceable:
                return eager, "eager"
            losses.append((self.objective, "losses"))
        config = self._plan.learner
        accelerator = Accelerator(eager, losses, self.modules, self.optimizers, config)
        accelerator.reset()
        return accelerator.choose(batches)

    def _step(self, batch: DeviceBatch, aux_batch: DeviceBatch) -> AgentStep:
        if self._plan.prioritized:
            weights = batch.importance_weights(self._importance_exponent)
        else:
            weights = torch.ones(len(batch.lengths), device=self.device)
        step = self.agent.update(batch, weights)
        if "aux" in self.optimizers:
            for name, loss in self.objective_step(aux_batch).metrics.items():
                is_agents = name in step.metrics
                step.metrics[name.replace("/", "/aux/", 1) if is_agents else name] = loss
        return AgentStep({name: m.detach() for name, m in step.metrics.items()}, step.priorities)

    def objective_step(self, batch: DeviceBatch) -> AgentStep:
        """An objective gives every window the same priority."""
        objective = self.objective
        assert objective is not None
        if losses := objective.losses(self.encoder, batch):
            total = torch.stack(list(losses.values())).sum()
            minimise(total, self.optimizers["aux"], objective.max_gradient_norm)
            with torch.no_grad():
                objective.after_step(self.encoder)
        metrics = {f"loss/{name}": loss.detach() for name, loss in losses.items()}
        return AgentStep(metrics, torch.ones(len(batch.lengths), device=self.device))

    @torch.no_grad()
    def measure_features(self, states: Tensor) -> None:
        """For the next `take_metrics`."""
        self.modules.eval()
        features = torch.cat([self.encoder(part) for part in states.split(_RANK_SLICE_STATES)])
        projected = None if self.objective is None else self.objective.project(features)
        features = self.agent.project(features) if projected is None else projected
        self.modules.train()
        self._measured = {
            "feature_rank": feature_rank(features).item(),
            "feature_similarity": mean_similarity(features).item(),
        }
        if self.objective is not None and self.updates and not self._has_collapsed:
            self._has_collapsed = warn_of_collapse(features.shape, self.updates, **self._measured)

    def take_metrics(self) -> dict[str, float]:
        """Means since the last call. It waits for the device, so call it rarely."""
        require_finite(self._sums, {})
        metrics = {name: total.item() / self._summed_updates for name, total in self._sums.items()}
        if CLIPPED_SHARE in metrics:
            metrics[CLIPPED_SHARE] = self._clipping.add(
                metrics[CLIPPED_SHARE], self._summed_updates
            )
        metrics |= self._measured
        self._sums, self._summed_updates, self._measured = {}, 0, {}
        return metrics

    def copy_acting_weights(self) -> WeightsCopy:
        return WeightsCopy(self.agent.acting.state_dict(), self._sums, self.device)

    def acting_weights(self) -> dict[str, np.ndarray]:
        return self.copy_acting_weights().arrays()

    def encoder_weights(self) -> dict[str, np.ndarray]:
        """With the objective's projector, on whose output the feature rank is taken."""
        tensors = self.encoder.state_dict(prefix="encoder.")
        for name, tensor in self.modules.state_dict().items():
            if name.startswith(("aux.projector.", "aux.projection.")):
                tensors[name] = tensor
        return self._finite(to_arrays(tensors))

    def state(self) -> dict[str, np.ndarray]:
        arrays = export_state(self.modules, self.optimizers, self.device)
        return self._finite({**arrays, "updates": np.array([self.updates])})

    def restore(self, state: Mapping[str, np.ndarray]) -> None:
        import_state(state, self.modules, self.optimizers, self.device)
        self.updates = int(state["updates"][0])
        self._chosen_step = None  # A captured graph would go on using the old moments.

    def weights_sha256(self) -> str:
        """Of every network, targets and objective included."""
        digest = hashlib.sha256()
        for name, array in sorted(to_arrays(self.modules.state_dict()).items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def _finite(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        require_finite(self._sums, arrays)
        return arrays
