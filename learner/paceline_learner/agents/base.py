"""What the learner needs of an agent."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar

import torch
from torch import Tensor, nn

from paceline_learner import policy, ranks
from paceline_learner.agents.reward_unit import BatchT, RewardUnit
from paceline_learner.augment import Augment
from paceline_learner.config import AgentConfig
from paceline_learner.device_batch import DeviceBatch, Observations
from paceline_replay.spec import EnvSpec

if TYPE_CHECKING:  # It loads the codec, and an update needs torch alone.
    from paceline_replay.datasets.demonstrations import Demonstrations

_METRICS_IN_REWARDS = ("q_value", "reward_scale")


@dataclass
class AgentStep:
    """What one update gives back.

    Attributes:
        metrics: Scalars to log, by name. Name a loss `loss/NAME`.
        priorities: The (B,) errors of the windows, for prioritized replay.
        columns: New values of writable columns, each in the shape that the batch has it. Those at
            padding are ignored.
    """

    metrics: dict[str, Tensor]
    priorities: Tensor
    columns: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class AgentContext:
    spec: EnvSpec
    device: torch.device
    policy: policy.Policy  # Of the agent's own `Policy` class, with any pretrained encoder.
    # An objective may offer a module through which a critic sees actions, and its output's size.
    action_encoder: tuple[nn.Module, int] | None = None


class Agent(nn.Module, ABC):
    """Trains a policy from batches of windows.

    The learner moves it to its device, and saves and restores all of its modules, buffers and
    optimisers: those in `optimizers`, and any that is an attribute.

    Args:
        config: The agent's settings, of its `Config` class.
        context: The task's `spec`, the learner's `device`, and the new `policy`.

    Attributes:
        Config: The subclass of `AgentConfig` that holds its settings.
        Policy: The subclass of `Policy` that acts for it.
        acting: The policy, whose weights go to the actors.
        augment: Shifts the images of a batch of observations at random, as the settings ask.
    """

    Config: ClassVar[type[AgentConfig]] = AgentConfig
    Policy: ClassVar[type[policy.Policy]] = policy.Policy
    # Set it if `update` keeps no Python state: then it may run as a CUDA graph, for which an
    # optimiser of torch's needs `capturable=True`.
    traceable = False
    loss_methods: ClassVar[tuple[str, ...]] = ()  # If so, these are compiled, each as one graph.

    def __init__(self, config: Any, context: AgentContext) -> None:
        super().__init__()
        self.config, self.context = config, context
        self.acting: Any = context.policy.to(context.device)
        self.augment = Augment(config.shift_pixels, config.intensity_noise)
        self.optimizers: dict[str, torch.optim.Optimizer] = {}
        self.reward_unit = RewardUnit() if config.normalise_rewards else None
        self.encoded: dict[int, Tensor] | None = None  # Under `aux.fused`, what `encode` returned.

    @property
    def takes_raw_rewards(self) -> bool:
        """Whether `update` gets the task's own rewards even under `agent.normalise_rewards`. By
        default it does if actors read rewards too, since both must mean the same."""
        return self.acting.reads_rewards or self.config.priority_rule is not None

    def in_reward_unit(self, batch: BatchT) -> BatchT:
        """Returns the batch with its rewards as `agent.normalise_rewards` has them."""
        if self.reward_unit is None:
            return batch
        return self.reward_unit.applied_to(batch, self.config.statistics)

    def encode(self, batch: DeviceBatch, offset: int) -> Tensor:
        """Returns the (B, F) features of `batch.states[offset]`, after a new augmentation."""
        features = self.acting.encoder(self.augment(batch.states[offset]))
        if self.encoded is not None:
            self.encoded[offset] = features
        return features

    def learn(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        """Calls `update`, with normalised rewards if the settings ask for them. The `q_value` that
        it returns is in the task's own unit."""
        if self.reward_unit is not None:
            self.reward_unit.add(batch.rewards)
        if self.reward_unit is None or self.takes_raw_rewards:
            return self.update(batch, weights)
        step = self.update(self.in_reward_unit(batch), weights)
        unit = self.reward_unit.size
        for name in filter(step.metrics.__contains__, _METRICS_IN_REWARDS):
            step.metrics[name] = step.metrics[name] * unit.where(unit > 0, 1)
        return step

    @abstractmethod
    def update(self, batch: DeviceBatch, weights: Tensor) -> AgentStep:
        """Makes one gradient step, and returns its metrics and the windows' new priorities.

        Args:
            batch: B windows of the kind that the settings' `window` asks for.
            weights: The (B,) importance weights, which are all 1 if replay is uniform.
        """

    def use_data(self, demonstrations: "Demonstrations") -> None:
        """Receives the demonstrations of a run on data. The learner calls this once, before any
        saved weights are loaded."""

    def after_update(self, updates: int) -> None:
        """Runs once so many updates are made, and before those weights are scored or saved."""

    def schedule(self, global_step: int, updates: int) -> None:
        """Runs before each update. What changes over time belongs here, and not in `update`."""

    def project(self, features: Tensor) -> Tensor:
        """Returns the representation of (B, F) features whose rank is measured, if no objective has
        a projector.
        """
        return features

    def chance_losses(self, batch: DeviceBatch) -> dict[str, Tensor]:
        """May return, by the NAME of a `loss/NAME`, what guessing would score on this batch."""
        return {}

    def preview_augmentation(self, observations: Observations) -> Observations:
        """Returns the observations as an update would augment them, for the run's report."""
        return self.augment(observations)

    def before_update(self, global_step: int, updates: int) -> None:
        config = self.config
        if config.encoder_mode == "reset" and updates and updates % config.reset_every_updates == 0:
            self.reset_heads()
        self.schedule(global_step, updates)

    def reset_heads(self) -> None:
        """Draws all weights but the encoder's anew, in place, where optimisers and a captured graph
        expect them. Adam's moments stay."""
        context = replace(self.context, policy=self.Policy(self.config, self.context.spec))
        fresh = type(self)(self.config, context).state_dict()
        heads = {name: tensor for name, tensor in fresh.items() if ".encoder." not in name}
        self.load_state_dict(heads, strict=False)
        ranks.copy_from_first(self.state_dict().values())
