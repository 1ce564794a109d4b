"""The settings of this folder's agents, kept apart so that checking them loads no torch."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, model_validator

from paceline_learner.agents.actor_priorities import ACTION_VALUES, REWARD_UNIT, n_step_errors
from paceline_learner.agents.value_rescaling import rescale, undo_rescaling
from paceline_learner.config import AgentConfig
from paceline_replay.ageing import Ageing
from paceline_replay.batch import Window
from paceline_replay.columns import Column, Statistic
from paceline_replay.fields import Fields
from paceline_replay.spec import EnvSpec

MEAN_ABSOLUTE_REWARD = "mean_absolute_reward"  # The statistic by which MR.Q scales its values.


class NoAgentConfig(AgentConfig):
    workflows = ("pretrain",)


def _require_ordered(value_min: float, value_max: float) -> None:
    if value_min >= value_max:
        raise ValueError("value_min must be below value_max")


class CriticConfig(AgentConfig):
    """The settings of an agent whose critic takes continuous actions."""

    network_keys = "critics critic_layer_norm atoms value_min value_max"

    critics: int = Field(2, ge=1, le=64, description="Heads of the critic.")
    pessimistic: bool = Field(
        True, description="An action's value is the least of the heads' values, not their mean."
    )
    critic_layer_norm: bool = Field(False, description="Normalise the critic's hidden layers.")
    atoms: int | None = Field(
        None,
        ge=11,
        le=1001,
        description="Atoms of a histogram by which each head gives its value. `null`: one number.",
    )
    value_min: float = Field(-20.0, description="The least value that `atoms` can give.")
    value_max: float = Field(20.0, description="The greatest value that `atoms` can give.")

    @model_validator(mode="after")
    def _range_is_ordered(self) -> Self:
        _require_ordered(self.value_min, self.value_max)
        return self


class DrQV2Config(CriticConfig):
    action_kinds, workflows = ("continuous",), ("train",)
    layers_from: ClassVar = {"bc": {"trunk.": "actor.0.", "head.": "actor.1."}}
    network_keys = "critic_dropout output"
    shares_features = True

    name: str = "drqv2"
    feature_size: int = Field(50, ge=2, le=16_384, description="Width of the trunks.")
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the target critic.")
    noise_start: float = Field(1.0, ge=0, description="Exploration σ at step 0.")
    noise_end: float = Field(0.1, ge=0, description="Exploration σ after the decay.")
    noise_decay_steps: int = Field(500_000, ge=1, description="Agent steps of linear decay.")
    noise_clip: float = Field(0.3, ge=0, description="Bound on the noise in updates.")
    action_penalty: float = Field(0.0, ge=0, description="Weight of the squared pre-tanh action.")
    output: Literal["tanh", "linear"] = Field(
        "tanh",
        description="How the actor bounds its actions: by `tanh`, or `linear` and clamped, which "
        "`--init-from` takes over from such a clone.",
    )
    actor_every_updates: int = Field(1, ge=1, description="Updates between the actor's steps.")
    critic_dropout: float = Field(
        0.0, ge=0, lt=1, description="Dropout rate in the critic's hidden layers."
    )

    def noise_at(self, global_step: int) -> float:
        progress = min(global_step / self.noise_decay_steps, 1.0)
        return self.noise_start + progress * (self.noise_end - self.noise_start)


class DrmConfig(DrQV2Config):
    name: str = "drm"
    dormant_threshold: float = Field(
        0.025, ge=0, description="A unit is dormant below this share of its layer's mean output."
    )
    target_dormant_ratio: float = Field(
        0.2, ge=0, le=1, description="The dormant ratio below which the actor is awake."
    )
    exploration_sharpness: float = Field(
        10.0, ge=0, description="Steepness of the exploration noise σ against the dormant ratio."
    )
    perturb_every_updates: int = Field(50_000, ge=1, description="Updates between perturbations.")
    least_kept_share: float = Field(
        0.2, ge=0, le=1, description="Smallest fraction of the weights that a perturbation keeps."
    )
    most_kept_share: float = Field(
        1.0, ge=0, le=1, description="Largest fraction of the weights that a perturbation keeps."
    )
    expectile: float = Field(
        0.9,
        gt=0,
        lt=1,
        description="The expectile of the action values that the state value V fits.",
    )
    exploitation_weight: float = Field(
        0.6, ge=0, le=1, description="The most that λ, V's share of a target, is."
    )
    exploitation_sharpness: float | None = Field(
        50.0,
        ge=0,
        description="Steepness of the exploitation weight λ against the dormant ratio. `null`: λ "
        "is constant.",
    )

    @model_validator(mode="after")
    def _kept_shares_are_ordered(self) -> Self:
        if self.least_kept_share > self.most_kept_share:
            raise ValueError("least_kept_share must be at most most_kept_share")
        return self


class RainbowConfig(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "atoms value_min value_max noisy_std shared_hidden"

    name: str = "rainbow"
    atoms: int = Field(51, ge=2, le=1001, description="Atoms of the return distribution.")
    value_min: float | None = Field(-10.0, description="The lowest atom.")
    value_max: float | None = Field(
        10.0,
        description="The highest atom. If both ends are `null`, they are fitted to the rewards.",
    )
    noisy_std: float = Field(0.1, ge=0, description="σ₀ of the noisy layers; 0 makes them plain.")
    shared_hidden: bool = Field(False, description="Value and advantage share one hidden layer.")
    train_epsilon: float = Field(0.0, ge=0, le=1, description="ε while collecting.")
    epsilon_decay_steps: int = Field(
        0,
        ge=0,
        description="Agent steps after the warm-up over which ε falls from 1 to `train_epsilon`.",
    )
    actor_epsilons: bool = Field(False, description="Ape-X's fixed ε for each actor.")
    actor_priorities: bool = Field(
        False,
        description="Makes priorities TD errors, and has actors compute the first ones, as in "
        "Ape-X.",
    )
    eval_epsilon: float = Field(0.001, ge=0, le=1, description="ε during evaluation.")
    target_every_updates: int = Field(2000, ge=1, description="Updates between target copies.")
    optimizer: Literal["adam", "rmsprop"] = Field("adam", description="`adam` or `rmsprop`.")
    optimizer_epsilon: float = Field(1.5e-4, gt=0, description="The optimiser's ε.")
    weight_decay: float = Field(0.0, ge=0, description="Weight decay; decoupled under Adam.")
    max_gradient_norm: float | None = Field(
        10.0, gt=0, description="Gradients are clipped to this. `null`: they are not."
    )
    encoder_gradient_scale: float = Field(
        1.0, ge=0, description="Factor on the gradient that flows from the head into the encoder."
    )

    @model_validator(mode="before")
    @classmethod
    def _one_edge_fixes_both(cls, values: dict[str, Any]) -> dict[str, Any]:
        """An edge that is null beside a given one takes its default."""
        unset = [edge for edge in ("value_min", "value_max") if values.get(edge) is None]
        return {k: v for k, v in values.items() if k not in unset} if len(unset) == 1 else values

    @model_validator(mode="after")
    def _support_is_ordered(self) -> Self:
        if (self.value_min is None) != (self.value_max is None):
            raise ValueError("to fit the range, set both value_min and value_max to null")
        if self.value_range:
            _require_ordered(*self.value_range)
        return self

    def columns(self, spec: EnvSpec) -> dict[str, Column]:
        columns = ACTION_VALUES | ({} if self.value_range else REWARD_UNIT)
        return columns if self.actor_priorities else {}

    @property
    def priority_rule(self) -> Callable[[Sequence[dict[str, Any]]], np.ndarray] | None:
        rule = partial(n_step_errors, n_step=self.n_step, discount=self.discount)
        return rule if self.actor_priorities else None

    @property
    def value_range(self) -> tuple[float, float] | None:
        """The least and greatest atom, or None if the range is fitted during training."""
        if self.value_min is None or self.value_max is None:
            return None
        return self.value_min, self.value_max

    def epsilon_at(self, steps_since_warmup: int) -> float:
        if not self.epsilon_decay_steps:
            return self.train_epsilon
        progress = min(max(steps_since_warmup / self.epsilon_decay_steps, 0.0), 1.0)
        return 1 - progress * (1 - self.train_epsilon)


class SprConfig(RainbowConfig):
    network_keys = "transition_batch_norm acts_with_target"
    head_kind = "spr"  # It reads features that are scaled from 0 to 1.

    name: str = "spr"
    predicted_steps: int = Field(
        5, ge=1, le=100, description="K: future latent states that the transition model predicts."
    )
    prediction_weight: float = Field(
        5.0,
        ge=0,
        description="Weight of the mean squared distance between predicted and target latents.",
    )
    transition_batch_norm: bool = Field(
        True, description="Uses batch normalisation in the transition model."
    )
    target_every_updates: int = Field(1, ge=1, description="Updates between the target's moves.")
    target_rate: float = Field(
        1.0,
        gt=0,
        le=1,
        description="τ: how far the target network moves toward the online one at each copy.",
    )
    acts_with_target: bool = Field(False, description="The target network collects and is scored.")

    @property
    def window(self) -> Window:
        return super().window | Window(tuple(range(self.predicted_steps + 1)), self.predicted_steps)


class BbfConfig(SprConfig):
    schedule_keys = (*SprConfig.schedule_keys, "last_reset_update")

    name: str = "bbf"
    reset_every_updates: int = Field(40_000, ge=1, description="Updates between resets.")
    last_reset_update: int | None = Field(
        None, ge=0, description="No reset comes later. `null`: one interval before the run's end."
    )
    kept_share: float = Field(
        0.5,
        ge=0,
        le=1,
        description="Fraction of the encoder's and the transition model's weights that a reset "
        "keeps.",
    )
    anneal_updates: int = Field(
        10_000, ge=1, description="Updates after each reset over which n and γ are annealed."
    )
    n_step: int = Field(10, ge=1, le=1000, description="Steps in a return, just after a reset.")
    n_step_end: int = Field(3, ge=1, description="Steps in a return once annealing has ended.")
    discount_start: float = Field(0.97, ge=0, le=1, description="γ just after a reset.")
    discount: float = Field(
        0.997, ge=0, le=1, description="The discount γ, per agent step, once annealing has ended."
    )

    @model_validator(mode="after")
    def _returns_only_shorten(self) -> Self:
        if self.n_step_end > self.n_step:
            raise ValueError("n_step_end must be at most n_step")
        return self

    @property
    def bootstrap_offsets(self) -> tuple[int, ...]:
        return tuple(range(self.n_step_end, self.n_step + 1))

    @property
    def window(self) -> Window:
        return super().window | Window(self.bootstrap_offsets, self.n_step)

    def updates_since_reset(self, updates: int) -> int:
        last = updates if self.last_reset_update is None else min(updates, self.last_reset_update)
        return updates - last // self.reset_every_updates * self.reset_every_updates

    def annealed(self, updates: int) -> tuple[int, float]:
        """n and γ for the update that follows so many. n and 1 - γ both move geometrically."""
        progress = min(self.updates_since_reset(updates) / self.anneal_updates, 1.0)

        def between(start: float, end: float) -> float:
            return start ** (1 - progress) * end**progress

        n_step = round(between(self.n_step, self.n_step_end))
        return n_step, 1 - between(1 - self.discount_start, 1 - self.discount)

    def fitted_to_run(self, workflow: str, updates: int | None) -> Self:
        fitted = super().fitted_to_run(workflow, updates)
        if updates is None or self.last_reset_update is not None:
            return fitted
        last_reset_update = max(updates - self.reset_every_updates, 0)
        return fitted.model_copy(update={"last_reset_update": last_reset_update})


class BtrConfig(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "noisy_std"
    schedule_keys = (*AgentConfig.schedule_keys, "epsilon_end_update")
    head_kind = "btr"

    name: str = "btr"
    quantiles: int = Field(
        8, ge=1, le=1024, description="Quantiles of the return that each pass computes."
    )
    noisy_std: float = Field(0.5, ge=0, description="σ₀ of the noisy layers; 0 makes them plain.")
    temperature: float = Field(0.03, gt=0, description="Temperature of the target's soft policy.")
    munchausen_weight: float = Field(
        0.9, ge=0, le=1, description="Weight of the log-policy that is added to the reward."
    )
    train_epsilon: float = Field(0.01, ge=0, le=1, description="The ε toward which ε decays.")
    epsilon_decay_steps: int = Field(
        2_000_000, ge=1, description="Agent steps in which ε's excess falls by a factor of e."
    )
    epsilon_end_update: int | None = Field(
        None,
        ge=0,
        description="The update after which actors explore by the noisy layers alone. `null`: half "
        "of the run's, or never if it is free-running.",
    )
    eval_epsilon: float = Field(0.01, ge=0, le=1, description="ε during evaluation.")
    eval_epsilon_end_update: int = Field(
        489_000, ge=0, description="The update from which evaluation has no ε."
    )
    target_every_updates: int = Field(500, ge=1, description="Updates between target copies.")
    optimizer_epsilon: float = Field(0.005 / 256, gt=0, description="Adam's ε.")
    max_gradient_norm: float = Field(10.0, gt=0, description="Gradients are clipped to this.")

    def epsilon_at(self, explore: bool, global_step: int, updates: int) -> float:
        """Returns ε for weights that have had so many updates."""
        if not explore:
            return self.eval_epsilon if updates < self.eval_epsilon_end_update else 0.0
        if self.epsilon_end_update is not None and updates > self.epsilon_end_update:
            return 0.0
        excess = math.exp(-global_step / self.epsilon_decay_steps)
        return self.train_epsilon + (1 - self.train_epsilon) * excess

    def fitted_to_run(self, workflow: str, updates: int | None) -> Self:
        fitted = super().fitted_to_run(workflow, updates)
        if updates is None or self.epsilon_end_update is not None:
            return fitted
        return fitted.model_copy(update={"epsilon_end_update": updates // 2})


class R2d2Config(AgentConfig):
    action_kinds, workflows = ("discrete",), ("train",)
    network_keys = "advantage_bias"
    head_kind = "r2d2"

    name: str = "r2d2"
    sequence_steps: int = Field(
        80, ge=1, le=10_000, description="Steps of a sequence that are learned from."
    )
    burn_in_steps: int = Field(
        40, ge=0, le=10_000, description="Steps before those, which only refresh the stored state."
    )
    sequence_every_steps: int = Field(
        40, ge=1, description="Steps between the starts of sequences, and between stored states."
    )
    forget_bias: float = Field(
        1.0, description="The LSTM's first forget-gate bias. A larger one starts a longer memory."
    )
    advantage_bias: bool = Field(
        True, description="The advantages' last layer has a bias. The presets have none, as SEED's."
    )
    largest_error_weight: float = Field(
        0.9, ge=0, le=1, description="η: the largest error's share of a priority, beside the mean."
    )
    actor_priorities: bool = Field(
        True, description="Actors compute a sequence's first priority from their action values."
    )
    train_epsilon: float | None = Field(
        None,
        ge=0,
        le=1,
        description="ε while collecting. `null`: Ape-X's ladder, over all actors' environments.",
    )
    eval_epsilon: float = Field(0.001, ge=0, le=1, description="ε during evaluation.")
    target_every_updates: int = Field(2500, ge=1, description="Updates between target copies.")
    optimizer_epsilon: float = Field(1e-3, gt=0, description="Adam's ε.")
    max_gradient_norm: float = Field(80.0, gt=0, description="Gradients are clipped to this.")

    @model_validator(mode="after")
    def _sequences_tile(self) -> Self:
        every = self.sequence_every_steps
        if self.burn_in_steps % every or every > self.sequence_steps:
            raise ValueError(
                "sequence_every_steps must divide burn_in_steps, and be at most sequence_steps"
            )
        return self

    @property
    def window(self) -> Window:
        return Window.sequence(self.sequence_steps, self.burn_in_steps)

    def columns(self, spec: EnvSpec) -> dict[str, Column]:
        """The memory is the LSTM's two vectors, then the last reward and the last action."""
        size = 2 * self.hidden_size + 1 + spec.action_size
        memory = Column((size,), every_steps=self.sequence_every_steps, fill=0)
        for_priorities = ACTION_VALUES | (REWARD_UNIT if self.normalise_rewards else {})
        return {"memory": memory} | (for_priorities if self.actor_priorities else {})

    @property
    def priority_rule(self) -> Callable[[Sequence[dict[str, Any]]], np.ndarray] | None:
        return self._first_priorities if self.actor_priorities else None

    def _first_priorities(self, steps: Sequence[dict[str, Any]]) -> np.ndarray:
        """Returns the priority of the sequence that would start at each step, or NaN."""
        errors = n_step_errors(steps, self.n_step, self.discount, rescale, undo_rescaling)
        padded = np.pad(errors, (0, self.sequence_steps - 1), constant_values=np.nan)
        windows = sliding_window_view(padded, self.sequence_steps)
        largest, known = np.fmax.reduce(windows, axis=1), np.isfinite(windows).sum(1)
        return self.mixed_priority(largest, np.nansum(windows, axis=1) / known.clip(min=1))

    def mixed_priority(self, largest_error: Any, mean_error: Any) -> Any:
        """Returns a sequence's priority, given its steps' largest and mean absolute errors."""
        return mean_error + self.largest_error_weight * (largest_error - mean_error)


class MrqConfig(AgentConfig):
    workflows = ("train",)
    network_keys = "latent_size model_hidden_size action_code_size debiased"
    head_kind = "mrq"

    name: str = "mrq"
    debiased: bool = Field(
        False,
        description="Makes it DR.Q, which adds InfoNCE and samples by age. It drops the reward "
        "scale, the terminal loss, the gradient clipping and the action penalty.",
    )
    latent_size: int = Field(512, ge=2, le=16_384, description="Width of the latent states.")
    model_hidden_size: int = Field(
        512, ge=2, le=16_384, description="Width of the hidden layers of the latent model."
    )
    action_code_size: int = Field(
        256, ge=1, le=16_384, description="Width of the latent model's action embedding."
    )
    model_steps: int = Field(
        5, ge=1, le=100, description="Steps for which the latent model is unrolled."
    )
    encoder_learning_rate: float = Field(
        1e-4, gt=0, description="The learning rate of the encoder and the latent model."
    )
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's weight decay.")
    target_every_updates: int = Field(
        250,
        ge=1,
        description="Updates between copies of the encoder to the policy, and of all targets.",
    )
    reward_weight: float = Field(0.1, ge=0, description="Weight of the model's reward loss.")
    terminal_weight: float = Field(0.1, ge=0, description="Weight of the model's terminal loss.")
    infonce_weight: float = Field(0.1, ge=0, description="Weight of DR.Q's InfoNCE loss.")
    noise_std: float = Field(
        0.2,
        ge=0,
        description="σ of the noise on exploring and target actions. Discrete actions get half.",
    )
    noise_clip: float = Field(
        0.3, ge=0, description="Bound on the noise of target actions. Discrete actions get half."
    )
    action_penalty: float = Field(1e-5, ge=0, description="Weight of the squared pre-tanh action.")
    max_gradient_norm: float = Field(20.0, gt=0, description="The critic's gradient is clipped.")
    epsilon: float = Field(
        0.0, ge=0, le=1, description="The share of discrete actions that are uniformly random."
    )
    samples_actions: bool = Field(
        True, description="Evaluation samples a discrete action, as published, or takes the best."
    )
    age_decay: float = Field(
        0.9999, gt=0, le=1, description="DR.Q's factor on a step's priority, per step of its age."
    )
    least_age_weight: float = Field(
        0.1, gt=0, le=1, description="Smallest factor that age puts on a priority, in DR.Q."
    )

    @property
    def window(self) -> Window:
        return super().window | Window(tuple(range(self.model_steps + 1)), self.model_steps)

    @property
    def statistics(self) -> dict[str, Statistic]:
        statistic = Statistic("rewards", "mean_absolute")
        return {} if self.debiased else {MEAN_ABSOLUTE_REWARD: statistic}

    @property
    def ageing(self) -> Ageing | None:
        is_aged = self.debiased and self.age_decay < 1
        return Ageing(self.age_decay, self.least_age_weight) if is_aged else None

    def without_randomness(self) -> Self:
        return self.model_copy(update={"epsilon": 0.0, "samples_actions": False})


class SacConfig(CriticConfig):
    action_kinds, workflows = ("continuous",), ("train",)
    network_keys = "trunk_tanh log_std_min log_std_max"
    head_kind = "sac"

    name: str = "sac"
    feature_size: int = Field(
        50, ge=2, le=16_384, description="Width of the trunks. A task without images has none."
    )
    trunk_tanh: bool = Field(
        True, description="Ends the actor's and the critic's trunk with a tanh."
    )
    log_std_min: float = Field(-10.0, description="Least log σ of the policy's Gaussian.")
    log_std_max: float = Field(2.0, description="Greatest log σ of the policy's Gaussian.")
    initial_temperature: float = Field(0.1, gt=0, description="The entropy's weight α at first.")
    temperature_learning_rate: float | None = Field(
        None, gt=0, description="The learning rate of log α. `null`: `learning_rate`."
    )
    temperature_beta: float = Field(0.9, ge=0, lt=1, description="Adam's β₁ for log α.")
    target_entropy: float | None = Field(
        None, description="The entropy, in nats, that α steers to. `null`: -1 for each action."
    )
    actor_every_updates: int = Field(
        2, ge=1, description="Updates between the steps of the actor and of α."
    )
    target_every_updates: int = Field(2, ge=1, description="Updates between the target's moves.")
    target_rate: float = Field(0.01, gt=0, le=1, description="τ of the target critic.")
    encoder_target_rate: float | None = Field(
        None, gt=0, le=1, description="τ of the target's encoder and trunk. `null`: `target_rate`."
    )
    one_encoder: bool = Field(
        False,
        description="The target critic and the actor reuse the features of the policy's encoder, "
        "as in DrQ-v2, which halves the encoder's passes.",
    )
    views: int = Field(
        1, ge=1, le=16, description="Augmentations of each image that the critic's loss averages."
    )
    contrastive: bool = Field(
        False, description="Adds CURL's loss, between the critic's trunk and its target's."
    )

    @model_validator(mode="after")
    def _log_stds_are_ordered(self) -> Self:
        if self.log_std_min >= self.log_std_max:
            raise ValueError("log_std_min must be below log_std_max")
        return self

    def why_unfit(self, fields: Fields) -> str | None:
        if self.contrastive and not fields.images:
            return "needs an image for agent.contrastive, which compares two views of it"
        return None


class Td3BcConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "td3bc"
    value_weight: float = Field(2.5, ge=0, description="α: the value's weight beside cloning.")


class CqlConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "cql"
    penalty_weight: float = Field(1.0, ge=0, description="α: the conservative term's weight.")
    sampled_actions: int = Field(
        10,
        ge=1,
        le=1000,
        description="Actions that the penalty samples from each of its three sources.",
    )


class IqlConfig(DrQV2Config):
    workflows = ("offline",)

    name: str = "iql"
    expectile: float = Field(
        0.7,
        gt=0,
        lt=1,
        description="The expectile of the action values that the state value V fits.",
    )
    inverse_temperature: float = Field(3.0, ge=0, description="β: the factor on advantages.")
    max_weight: float = Field(100.0, gt=0, description="Bound on an action's weight.")


class CloningConfig(AgentConfig):
    workflows, network_keys, needs_rewards = ("imitate", "offline"), "output", False

    name: str = "bc"
    feature_size: int = Field(
        50, ge=2, le=16_384, description="Width of the policy's trunk, if the encoder ends in none."
    )
    output: Literal["tanh", "linear"] = Field(
        "tanh",
        description="How continuous actions are bounded: by `tanh`, or `linear` and clamped when "
        "acting.",
    )

    @property
    def window(self) -> Window:
        return Window((0,), 1)


class DecisionTransformerConfig(AgentConfig):
    workflows, network_keys = ("offline",), "context_steps layers heads"

    name: str = "dt"
    context_steps: int = Field(
        20, ge=1, le=1000, description="Steps that the transformer looks back over."
    )
    layers: int = Field(3, ge=1, le=64, description="Transformer blocks.")
    heads: int = Field(1, ge=1, description="Attention heads.")
    dropout: float = Field(
        0.1, ge=0, lt=1, description="Dropout rate on tokens, attention and residuals."
    )
    weight_decay: float = Field(1e-4, ge=0, description="AdamW's weight decay.")
    warmup_updates: int = Field(
        10_000, ge=1, description="Updates at the start over which the learning rate rises."
    )
    target_return: float | None = Field(
        None, description="The return that the policy is asked to earn. `null`: the data's best."
    )
    return_scale: float | None = Field(
        None,
        gt=0,
        description="The number by which returns are divided. `null`: the data's largest.",
    )

    @model_validator(mode="after")
    def _width_divides(self) -> Self:
        if self.hidden_size % self.heads:
            raise ValueError("hidden_size must be a multiple of heads")
        return self

    @property
    def window(self) -> Window:
        return Window(tuple(range(self.context_steps)), self.context_steps)

    def learning_rate_share(self, updates: int) -> float:
        return min((updates + 1) / self.warmup_updates, 1) * super().learning_rate_share(updates)

    def fitted_to_data(self, learning_returns: Callable[[], list[float]]) -> Self:
        returns = learning_returns()
        implied = {"target_return": max(returns), "return_scale": max(map(abs, returns)) or 1.0}
        return self.model_copy(
            update={k: v for k, v in implied.items() if getattr(self, k) is None}
        )
