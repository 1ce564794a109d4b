"""Policies for actors and the evaluator: on the CPU, with random state of their own."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch

from learner.agents.decision_transformer import SequenceNetwork
from learner.agents.drqv2 import ACTION_BOUND
from learner.agents.rainbow import RainbowNetwork
from learner.agents.registry import acting_network
from learner.config import AgentConfig, DecisionTransformerConfig, DrQV2Config, RainbowConfig
from learner.networks.noisy import NoisyLinear
from paceline_base.errors import InputError
from replay.spec import EnvSpec

Streams = Sequence[np.random.Generator]


def apex_epsilon(actor: int, actors: int) -> float:
    return 0.4 ** (1 + 7 * actor / max(actors - 1, 1))


class NetworkPolicy:
    has_memory = False

    def __init__(
        self,
        config: AgentConfig,
        spec: EnvSpec,
        seed: np.random.SeedSequence,
        warmup_steps: int = 0,
        actor: int = 0,
        actors: int = 1,
    ) -> None:
        self._config = config
        self._spec = spec
        self._random_until_step = warmup_steps if config.random_warmup else 0
        self.set_rank(actor, actors)
        self._noise_generator = torch.Generator()
        self.reseed(seed)
        with torch.random.fork_rng(devices=[]):  # Leave a learner in this process undisturbed.
            self._network = acting_network(config, spec).requires_grad_(False).eval()
        self._arrays = {name: own.numpy() for name, own in self._network.state_dict().items()}
        self._noisy_layers = [
            own for own in self._network.modules() if isinstance(own, NoisyLinear)
        ]

    def set_rank(self, actor: int, actors: int) -> None:
        self._epsilon = apex_epsilon(actor, actors)

    def reseed(self, seed: np.random.SeedSequence) -> None:
        self._rng = np.random.default_rng(seed)

    def load(self, weights: Mapping[str, np.ndarray]) -> None:
        for name in self._arrays.keys() | weights.keys():
            own, given = self._arrays.get(name), weights.get(name)
            if own is None or given is None or own.shape != given.shape:
                raise ValueError(f"the weights do not fit the network at {name}")
            own[...] = given

    def begin_episode(self) -> None:
        """Only a policy with a memory needs this call, and the next."""

    def observe(self, action: np.ndarray | None, reward: float) -> None:
        """The action that was really taken, and its learning reward."""

    def explore(self, observations: np.ndarray, global_step: int) -> np.ndarray:
        config, count = self._config, len(observations)
        if global_step < self._random_until_step:
            return self._uniform(count)
        if isinstance(config, DrQV2Config):
            mean = self._forward(observations)
            noise = self._rng.normal(0, config.noise_at(global_step), mean.shape)
            return (mean + noise).clip(-ACTION_BOUND, ACTION_BOUND).astype(np.float32)
        assert isinstance(self._network, RainbowNetwork) and isinstance(config, RainbowConfig)
        self._noise_generator.manual_seed(int(self._rng.integers(2**63)))
        self._network.resample_noise(self._noise_generator)
        values = self._forward(observations, noisy=True)
        epsilon = self._epsilon if config.actor_epsilons else 0.0
        return self._epsilon_greedy(values, epsilon, self._rng)

    def exploit(self, observations: np.ndarray, rngs: Streams = ()) -> np.ndarray:
        """With `rngs`, each of the first rows draws from a stream of its own."""
        output = self._forward(observations)
        if not isinstance(self._config, RainbowConfig):
            return self._greedy(output)
        epsilon = self._config.eval_epsilon
        if not rngs:
            return self._epsilon_greedy(output, epsilon, self._rng)
        rows = zip(output[:, None], rngs, strict=False)
        return np.concatenate([self._epsilon_greedy(row, epsilon, rng) for row, rng in rows])

    def _greedy(self, output: np.ndarray) -> np.ndarray:
        return output.argmax(1) if self._spec.discrete else output.clip(-1, 1)

    def state(self) -> Mapping[str, Any]:
        return self._rng.bit_generator.state

    def restore(self, state: Mapping[str, Any]) -> None:
        self._rng.bit_generator.state = state

    def _forward(self, observations: np.ndarray, noisy: bool = False) -> np.ndarray:
        """Only noisy layers ever act as in training: batch norm uses the learner's statistics."""
        for layer in self._noisy_layers:
            layer.training = noisy
        with torch.no_grad():
            return self._network(torch.tensor(observations)).numpy()

    def _uniform(self, count: int) -> np.ndarray:
        if self._spec.discrete:
            return self._rng.integers(self._spec.action_size, size=count)
        return self._rng.uniform(-1, 1, (count, self._spec.action_size)).astype(np.float32)

    def _epsilon_greedy(
        self, values: np.ndarray, epsilon: float, rng: np.random.Generator
    ) -> np.ndarray:
        is_random = rng.random(len(values)) < epsilon
        uniform = rng.integers(self._spec.action_size, size=len(values))
        return np.where(is_random, uniform, values.argmax(1))


class SleepingPolicy(NetworkPolicy):
    """For rehearsals: it loads weights as any other does, but sleeps and then acts at random."""

    def __init__(
        self, config: AgentConfig, spec: EnvSpec, seed: np.random.SeedSequence, seconds: float
    ) -> None:
        super().__init__(config, spec, seed)
        self._seconds = seconds

    def explore(self, observations: np.ndarray, global_step: int) -> np.ndarray:
        return self.exploit(observations)

    def exploit(self, observations: np.ndarray, rngs: Streams = ()) -> np.ndarray:
        time.sleep(self._seconds)
        return self._uniform(len(observations))


class SequencePolicy(NetworkPolicy):
    """A Decision Transformer, which remembers the last steps of one episode."""

    has_memory = True
    _config: DecisionTransformerConfig
    _network: SequenceNetwork

    def __init__(self, config: AgentConfig, spec: EnvSpec, seed: np.random.SeedSequence) -> None:
        super().__init__(config, spec, seed)
        self.begin_episode()

    def begin_episode(self) -> None:
        self._return_to_go = self._config.target_return or 0.0
        self._steps: deque[list[torch.Tensor]] = deque(maxlen=self._config.context_steps)

    def observe(self, action: np.ndarray | None, reward: float) -> None:
        self._return_to_go -= reward
        if action is not None:
            self._steps[-1][2] = torch.as_tensor(action)[None]

    def exploit(self, observations: np.ndarray, rngs: Streams = ()) -> np.ndarray:
        if len(observations) != 1:
            raise InputError("A Decision Transformer follows one episode. Give it one observation.")
        unknown = torch.from_numpy(np.zeros((1, *self._spec.action_shape), self._spec.action_dtype))
        state = self._network.embed(torch.tensor(observations))
        self._steps.append(
            [torch.tensor([self._return_to_go], dtype=torch.float32), state, unknown]
        )
        history = (torch.stack(column, dim=1) for column in zip(*self._steps, strict=True))
        actions = self._greedy(self._network(*history)[:, -1].numpy())
        self.observe(actions[0], 0)
        return actions


def scoring_policy(
    config: AgentConfig, spec: EnvSpec, sleep_seconds: float | None = None
) -> NetworkPolicy:
    if sleep_seconds:
        return SleepingPolicy(config, spec, np.random.SeedSequence(0), sleep_seconds)
    kind = SequencePolicy if isinstance(config, DecisionTransformerConfig) else NetworkPolicy
    return kind(config, spec, np.random.SeedSequence(0))
