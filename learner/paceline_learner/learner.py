"""Turns batches into updates. It knows neither where they come from nor where weights go."""

import hashlib
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import Future

import numpy as np
import torch
from torch import Tensor, nn

from paceline_base.errors import InputError
from paceline_learner import ranks
from paceline_learner.acceleration import Accelerator, Batches, Step
from paceline_learner.agents.base import Agent, AgentContext, AgentStep
from paceline_learner.agents.registry import AGENTS, make_policy
from paceline_learner.data_parallel import DataParallel
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_learner.diagnostics.clipping import CLIPPED_SHARE, ClippingWatch
from paceline_learner.divergence import require_finite
from paceline_learner.encoders.encoder import ImageEncoder, start_input_statistics
from paceline_learner.hardware.readback import when_on_host
from paceline_learner.hardware.snapshots import WeightsCopy
from paceline_learner.hardware.tuning import has_fast_bf16
from paceline_learner.metric_sums import MetricSums
from paceline_learner.monitor import Monitor
from paceline_learner.objectives.base import Objective, ObjectiveContext
from paceline_learner.objectives.influence import require_influence, weigh_steps
from paceline_learner.objectives.registry import OBJECTIVES
from paceline_learner.optimize import joined, minimise, parameters_of, scale_learning_rates
from paceline_learner.plan import LearnerPlan
from paceline_learner.self_check import BF16_TOLERANCE, FLOAT32_TOLERANCE, Trials
from paceline_learner.state import export_state, import_state, load_arrays, to_arrays
from paceline_replay.spec import EnvSpec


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
        self._plan = plan
        self._writable = plan.schema(spec).writable
        policy = make_policy(plan.agent, spec)
        self.encoder = policy.encoder
        # Read now: an agent may go on to freeze a whole policy that it still changes, as a target.
        self.frozen_names = {name for name, p in policy.named_parameters() if not p.requires_grad}
        if pretrained is not None:  # Before any target network copies it.
            load_arrays(self.encoder, pretrained)
        context = ObjectiveContext(spec, plan.agent, self.encoder)
        self.objectives: dict[str, Objective] = {
            name: OBJECTIVES.load(config.name)(config, context).to(device)
            for name, config in plan.objectives.items()
        }
        agent_context = AgentContext(spec, device, policy, self._critic_action_encoder())
        self.agent: Agent = AGENTS.load(plan.agent.name)(plan.agent, agent_context).to(device)
        self.modules = nn.ModuleDict({"agent": self.agent, **self.objectives})
        self._shared = {name: self._shared_with(aux) for name, aux in self.objectives.items()}
        self._unchecked_objectives = set(self.objectives)
        self.optimizers = self._optimizers_of_agent()
        self._joint = [name for name, config in plan.objectives.items() if config.is_joint]
        self._joint_optimizer = self._join_objectives() if self._joint else None
        self.optimizers |= {
            name: self._make_optimizer(name) for name in self.objectives if name not in self._joint
        }
        self.peers = DataParallel(self.modules, self.optimizers) if ranks.group.size > 1 else None
        self._bf16 = has_fast_bf16(device) if plan.learner.bf16 == "auto" else plan.learner.bf16
        for module in self.modules.modules():
            if isinstance(module, ImageEncoder):
                module.bf16 = self._bf16
        agent = plan.agent
        self._has_schedule = agent.learning_rate_share(0) != 1 or agent.learning_rate_end_update
        self._importance_exponent = torch.zeros((), device=device)
        self._sums = MetricSums()
        self.monitor = Monitor(self.agent, self.objectives, self.encoder, self.optimizers)
        self._clipping = ClippingWatch()
        self.update_path: str | None = None  # Chosen at the first update, which is slow.
        self.first_update_seconds: float | None = None  # Compiling and capturing included.
        self._chosen_step: Step | None = None

    def _critic_action_encoder(self) -> tuple[nn.Module, int] | None:
        offers = filter(None, (aux.critic_action_encoder() for aux in self.objectives.values()))
        return next((offer for offer in offers if not isinstance(offer[0], nn.Identity)), None)

    def _shared_with(self, objective: Objective) -> set[nn.Parameter]:
        """Returns the parameters through which an objective can change what the agent learns."""
        trained = {p for each in self.agent.optimizers.values() for p in parameters_of(each)}
        lent = trained & set(objective.parameters())
        return lent | {p for p in self.encoder.parameters() if p.requires_grad}

    def _optimizers_of_agent(self) -> dict[str, torch.optim.Optimizer]:
        optimizers = dict(self.agent.optimizers)
        for name, attribute in vars(self.agent).items():
            if (
                isinstance(attribute, torch.optim.Optimizer)
                and attribute not in optimizers.values()
            ):
                optimizers[name] = attribute
        return optimizers

    def _join_objectives(self) -> torch.optim.Optimizer:
        """Gives the joint objectives' parameters to the first optimiser of the agent that trains
        the encoder, and returns that optimiser."""
        shared = {parameter for name in self._joint for parameter in self._shared[name]}
        optimizer = max(self.optimizers.values(), key=lambda o: len(shared & {*parameters_of(o)}))
        owned = set(parameters_of(optimizer))
        joining = nn.ModuleList(self.objectives[name] for name in self._joint).parameters()
        if added := [p for p in joining if p.requires_grad and p not in owned]:
            optimizer.add_param_group({"params": added})
        return optimizer

    def _make_optimizer(self, owner: str) -> torch.optim.Optimizer:
        """Returns the optimiser of an objective that takes steps of its own."""
        objective = self.objectives[owner]
        trained = nn.ModuleList([self.encoder, objective]).parameters()
        optimizer = objective.make_optimizer(
            [parameter for parameter in trained if parameter.requires_grad],
            objective.config.learning_rate or self._plan.agent.learning_rate,
        )
        weigh_steps(optimizer, self._shared[owner], objective.config.weight)
        return optimizer

    def update(
        self, batches: Mapping[str, DeviceBatch], global_step: int, importance_exponent: float
    ) -> AgentStep:
        """Makes one update on the batches of `LearnerPlan.requests`.

        The next update may write over the tensors that it returns.
        """
        if self.peers is not None:
            self.peers.keep_together(self.updates)
        if self.updates == 0:
            self.start_statistics(batches["agent"])
        self.agent.before_update(global_step, self.updates)
        if self._has_schedule:
            share = self._plan.agent.learning_rate_share(self.updates)
            scale_learning_rates(self.optimizers.values(), share)
        if self._plan.prioritized:
            self._importance_exponent.fill_(importance_exponent)
        if "rank" in batches:
            self.measure_features(batches["rank"].states[0])
        ordered = tuple(batches.get(name, batches["agent"]) for name in ("agent", *self.objectives))
        self.monitor.note_chance_losses(ordered)
        if self._chosen_step is None:
            started = time.monotonic()
            with self._sums.undone():
                self._chosen_step, self.update_path = self.accelerate(self._step, ordered)
            step = self._chosen_step(*ordered)
            self.first_update_seconds = time.monotonic() - started
        else:
            step = self._chosen_step(*ordered)
        self._sums.count(step.metrics)
        self.updates += 1
        self.agent.after_update(self.updates)
        return step

    def accelerate(self, eager: Step, batches: Batches) -> tuple[Step, str]:
        losses: list[tuple[nn.Module, str]] = [(self.agent, m) for m in self.agent.loss_methods]
        losses += [(objective, "losses") for objective in self.objectives.values()]
        if not all(getattr(part, "traceable", True) for part in self.modules.modules()):
            return eager, "eager"
        config = self._plan.learner
        on_failure = self.peers.forget_gradients if self.peers else lambda: None
        tolerance = BF16_TOLERANCE if self._bf16 else FLOAT32_TOLERANCE
        trials = Trials(self.modules, self.optimizers, tolerance)
        accelerator = Accelerator(eager, losses, trials, config, on_failure)
        accelerator.reset()
        return accelerator.choose(batches)

    def _step(self, batch: DeviceBatch, *aux_batches: DeviceBatch) -> AgentStep:
        if self._plan.prioritized:
            weights = batch.importance_weights(self._importance_exponent)
        else:
            weights = torch.ones(len(batch.lengths), device=self.device)
        batches = dict(zip(self.objectives, aux_batches, strict=True))
        step, aux_metrics = self._agent_step(batch, weights, batches)
        if step.priorities.shape != weights.shape:
            raise ValueError(
                f"the agent gave priorities of {step.priorities.shape}, not {weights.shape}"
            )
        for owner, aux_batch in batches.items():
            if owner not in self._joint:
                in_unit = self.agent.in_reward_unit(aux_batch)
                aux_metrics[owner] = self.objective_step(in_unit, owner).metrics
            for name, loss in aux_metrics[owner].items():
                is_taken = name in step.metrics
                step.metrics[name.replace("/", f"/{owner}/", 1) if is_taken else name] = loss
        metrics = {name: torch.as_tensor(value).detach() for name, value in step.metrics.items()}
        if self.peers is not None:
            values = torch.stack([value.to(self.device).float() for value in metrics.values()])
            metrics = dict(zip(metrics, ranks.mean(values), strict=True))
        self._sums.add(metrics)
        columns = {name: self._checked(name, v, batch) for name, v in step.columns.items()}
        return AgentStep(metrics, step.priorities.detach(), columns)

    def _checked(self, name: str, values: Tensor, batch: DeviceBatch) -> Tensor:
        """Returns the values that an update writes to a column, in that column's type."""
        if name not in self._writable:
            raise ValueError(f"the agent gave values for {name}, which is no `writable` column")
        if values.shape != (drawn := batch.columns[name]).shape:
            raise ValueError(f"the agent gave {name} of {values.shape}, not {drawn.shape}")
        return values.detach().to(drawn.dtype)

    def _agent_step(
        self, batch: DeviceBatch, weights: Tensor, aux_batches: Mapping[str, DeviceBatch]
    ) -> tuple[AgentStep, dict[str, dict[str, Tensor]]]:
        """Makes the agent's update, whose loss on the encoder includes those of joint objectives.

        Returns the agent's step, and the metrics of each joint objective.
        """
        if self._joint_optimizer is None:
            return self.agent.learn(batch, weights), {}
        metrics: dict[str, dict[str, Tensor]] = {}

        def joint_losses() -> Iterator[Tensor]:
            for owner in self._joint:
                weight = self.objectives[owner].config.weight
                losses = self._losses(owner, self.agent.in_reward_unit(aux_batches[owner]))
                metrics[owner] = {f"loss/{n}": weight * loss.detach() for n, loss in losses.items()}
                yield from (weight * loss for loss in losses.values())

        self.agent.encoded = {} if self._plan.fused else None
        with joined(self._joint_optimizer, joint_losses()):
            step = self.agent.learn(batch, weights)
        self.agent.encoded = None
        with torch.no_grad():
            for owner in self._joint:
                self.objectives[owner].after_step(self.encoder)
        return step, metrics

    def objective_step(self, batch: DeviceBatch, owner: str = "aux") -> AgentStep:
        """Makes one optimiser step of an objective. Every window gets the same priority."""
        objective = self.objectives[owner]
        if losses := self._losses(owner, batch):
            total = torch.stack(list(losses.values())).sum()
            minimise(total, self.optimizers[owner], objective.max_gradient_norm)
            with torch.no_grad():
                objective.after_step(self.encoder)
        metrics = {f"loss/{name}": loss.detach() for name, loss in losses.items()}
        return AgentStep(metrics, torch.ones(len(batch.lengths), device=self.device))

    def _losses(self, owner: str, batch: DeviceBatch) -> dict[str, Tensor]:
        objective = self.objectives[owner]
        reused = [self.agent.encoded] if objective.config.is_fused else []
        losses = objective.losses(self.encoder, batch, *reused)
        if losses and owner in self._unchecked_objectives:  # A first step is never compiled.
            require_influence(objective.config.name, losses, self._shared[owner])
            self._unchecked_objectives.remove(owner)
        return losses

    def start_statistics(self, batch: DeviceBatch) -> None:
        """Gives `agent.normalise_observations` its first statistics, before the first update."""
        start_input_statistics(self.modules, batch)

    def measure_features(self, states: Observations) -> None:
        """Measures the features and the policy on these states, for the next `request_metrics`."""
        self.modules.eval()
        self.monitor.measure(states, self.updates)
        self.modules.train()

    def request_metrics(self) -> Future[dict[str, float]]:
        """Returns the means since the last call, without waiting for the device."""
        updates, measured = self._sums.updates, self.monitor.request_metrics()

        def join(means: Mapping[str, Tensor]) -> dict[str, float]:
            require_finite(means, {})
            metrics = {name: mean.item() for name, mean in means.items()}
            if CLIPPED_SHARE in metrics:
                metrics[CLIPPED_SHARE] = self._clipping.add(metrics[CLIPPED_SHARE], updates)
            return metrics | measured.result()

        return when_on_host(self._sums.take_means(), self.device, join)

    def copy_acting_weights(self) -> WeightsCopy:
        tensors = self.agent.acting.state_dict(keep_vars=True)
        return WeightsCopy(tensors, self._sums.totals, self.device)

    def acting_weights(self) -> dict[str, np.ndarray]:
        return self.copy_acting_weights().arrays()

    def encoder_weights(self) -> dict[str, np.ndarray]:
        """The encoder's weights, and those of the projector whose output's rank is measured."""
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
        if self.updates:  # A run that was begun may always be finished.
            self._unchecked_objectives.clear()
        self._chosen_step = None  # A captured graph would go on using the old moments.

    def start_from(self, weights: Mapping[str, np.ndarray]) -> list[str]:
        """Takes those of another run's weights that it has too. Returns the names of its others."""
        tensors = self.modules.state_dict()
        for name in sorted(tensors.keys() & weights.keys()):
            if tensors[name].shape != weights[name].shape:
                raise InputError(
                    f"In the run to start from, {name} has the shape {weights[name].shape}, and "
                    f"here {tuple(tensors[name].shape)}. Give this run the same network sizes."
                )
        load_arrays(self.modules, weights, strict=False)
        return [name for name in tensors if name not in weights]

    def weights_sha256(self) -> str:
        """A checksum of every network, targets and objectives included."""
        digest = hashlib.sha256()
        for name, array in sorted(to_arrays(self.modules.state_dict()).items()):
            digest.update(name.encode() + array.tobytes())
        return digest.hexdigest()

    def _finite(self, arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        require_finite(self._sums.totals, arrays)
        return arrays
