"""RLlib's DQN as data-efficient Rainbow. Only its old API stack has noisy layers."""

import tempfile
import time
from typing import Any
from unittest import mock

import ale_py
import gymnasium
import torch
from gymnasium import wrappers
from torch import Tensor, nn

from paceline.bench.textbook.pixels import data_efficient_encoder
from paceline_services.distributed.starting.runtime import local_ray

_FRAMES_PER_STEP = 4
_FRAGMENT_STEPS = 64
_BATCH_SIZE = 32


def _make_env(game: str) -> gymnasium.Env[Any, Any]:
    gymnasium.register_envs(ale_py)
    env = gymnasium.make(f"ALE/{game}-v5", frameskip=1, repeat_action_probability=0.0)
    stacked: Any = wrappers.FrameStackObservation(wrappers.AtariPreprocessing(env), 4)
    return wrappers.ClipReward(stacked, -1, 1)


def _encoder_model() -> type:
    from ray.rllib.models.torch.torch_modelv2 import TorchModelV2

    class Encoder(TorchModelV2, nn.Module):
        def __init__(self, *arguments: Any, **options: Any) -> None:
            TorchModelV2.__init__(self, *arguments, **options)
            nn.Module.__init__(self)
            self.layers = data_efficient_encoder(4)

        def forward(self, input_dict: Any, state: Any, seq_lens: Any) -> tuple[Tensor, Any]:
            return self.layers(input_dict["obs"].float() / 255), state

    return Encoder


def _algorithm_class() -> type:
    from ray.rllib.algorithms.dqn import DQN
    from ray.rllib.utils.from_config import from_config
    from ray.rllib.utils.replay_buffers import ReplayBuffer

    class Rainbow(DQN):
        def _create_local_replay_buffer_if_necessary(self, config: Any) -> Any:
            """RLlib's own fails, since its validation has turned the buffer's name into a class."""
            return from_config(ReplayBuffer, config["replay_buffer_config"])

    return Rainbow


def frames_per_second(
    game: str, warmup_steps: int, seconds: float, threads: int, remote_workers: int
) -> float:
    """Returns RLlib's training rate. With no remote workers, the trainer's process collects."""
    with local_ray(), tempfile.TemporaryDirectory() as results:
        from ray.rllib.algorithms.dqn import DQNConfig
        from ray.rllib.models import ModelCatalog
        from ray.tune import register_env

        register_env("game", lambda _: _make_env(game))
        ModelCatalog.register_custom_model("encoder", _encoder_model())
        config: Any = DQNConfig()
        config.api_stack(
            enable_rl_module_and_learner=False, enable_env_runner_and_connector_v2=False
        )
        config.environment("game", is_atari=False).framework("torch")
        config.env_runners(
            num_env_runners=remote_workers,
            num_cpus_per_env_runner=0,
            rollout_fragment_length=_FRAGMENT_STEPS,
        )
        config.experimental(_disable_preprocessor_api=True)
        config.reporting(min_sample_timesteps_per_iteration=_FRAGMENT_STEPS)
        config.training(
            # The last of `fcnet_hiddens` tells the heads how many features the encoder gives.
            model={"custom_model": "encoder", "fcnet_hiddens": [1024]},
            hiddens=[256],
            num_atoms=51,
            noisy=True,
            sigma0=0.1,
            n_step=20,
            lr=1e-4,
            adam_epsilon=1.5e-4,
            grad_clip=10,
            train_batch_size=_BATCH_SIZE,
            # RLlib counts the trainer among the collectors, even when only remote workers collect.
            training_intensity=_BATCH_SIZE * max(remote_workers, 1) / (remote_workers + 1),
            target_network_update_freq=2000,
            num_steps_sampled_before_learning_starts=warmup_steps,
            replay_buffer_config={
                "type": "MultiAgentPrioritizedReplayBuffer",
                "capacity": 100_000,
                "prioritized_replay_alpha": 0.5,
                "prioritized_replay_beta": 0.4,
                "prioritized_replay_eps": 1e-6,
            },
        )
        config.simple_optimizer = True  # The other splits each batch for several GPUs.
        config.preprocessor_pref = None  # Or it would wrap the wrapped game again.
        with mock.patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", results):
            algorithm = _algorithm_class()(config=config)
        try:
            torch.set_num_threads(threads)
            while not (first := algorithm.train())["num_env_steps_trained"]:
                pass
            start, last = time.perf_counter(), algorithm.train()
            while time.perf_counter() - start < seconds:
                last = algorithm.train()
            elapsed = time.perf_counter() - start
        finally:
            algorithm.stop()
    steps, samples = (
        last[k] - first[k] for k in ("num_env_steps_sampled", "num_env_steps_trained")
    )
    if samples != _BATCH_SIZE * steps:
        raise RuntimeError(
            f"RLlib trained on {samples / steps:g} samples a step, not {_BATCH_SIZE}"
        )
    return _FRAMES_PER_STEP * steps / elapsed
