"""Vector environments whose every observation says which episode and step it is of."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv, VectorEnv


def episode_length(episode):
    return 2 + episode * 7 % 5


class Counter(gymnasium.Env):
    """It observes (episode, step, the last action), and pays 10 times its step. Episodes with odd
    numbers terminate, and the others meet a time limit. One succeeds only at its second step."""

    observation_space = spaces.Box(0, np.inf, (3,), np.float32)
    action_space = spaces.Discrete(3, start=1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = int(self.np_random.integers(10**7)), 0
        return np.float32([self.episode, 0, 0]), {}

    def step(self, action):
        self.steps += 1
        ends, info = self.steps == episode_length(self.episode), {"is_success": self.steps == 2}
        flags = (ends and self.episode % 2 == 1, ends and self.episode % 2 == 0)
        return np.float32([self.episode, self.steps, action]), 10.0 * self.steps, *flags, info


def counters(num_envs, mode="NextStep"):
    """Its buffer of observations is written over at each call."""
    env = SyncVectorEnv([Counter] * num_envs, copy=False, autoreset_mode=mode)
    env.metadata = dict(env.metadata)  # Gymnasium writes the mode into the class's own.
    return env


class Unseeded(Counter):
    def reset(self, *, seed=None, options=None):
        return super().reset()


def unseeded(num_envs):
    return SyncVectorEnv([Unseeded] * num_envs, autoreset_mode="NextStep")


class Painted(Counter):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 5}  # noqa: RUF012

    def __init__(self, render_mode):
        self.render_mode = render_mode

    def render(self):
        return np.full((8, 8, 3), 9, np.uint8)


gymnasium.register("Painted-v0", Painted)


def bare_pool(num_envs, **arguments):
    import envpool

    return envpool.make_gymnasium("Pong-v5", num_envs=num_envs, num_threads=1, **arguments)


def three_counters():
    return counters(3)


class Altered(gymnasium.vector.VectorWrapper):
    """Counters with the habits of other simulators, or with a fault."""

    def __init__(self, num_envs, habit):
        is_same_step = habit in ("loses the last", "tensors")
        super().__init__(counters(num_envs, "SameStep" if is_same_step else "NextStep"))
        self.habit, self.last = habit, None
        if habit == "no mode":
            self.metadata = {}

    def reset(self, **options):
        observations, info = self.env.reset(**options)
        return (self.as_tensor(observations) if self.habit == "tensors" else observations), info

    @staticmethod
    def as_tensor(array):
        import torch

        return torch.as_tensor(array)

    def step(self, actions):
        if self.habit == "tensors":
            actions = actions.numpy()
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if self.habit == "loses the last":
            info.pop("final_obs", None), info.pop("_final_obs", None)
        if self.habit == "repeats rewards":  # As EnvPool does in a call that only resets.
            rewards = self.last = np.where(
                rewards, rewards, self.last if self.last is not None else 0
            )
        if self.habit == "tensors":  # As ManiSkill gives them.
            if (finals := info.pop("final_obs", None)) is not None:
                whole = [np.full(3, -1, np.float32) if o is None else o for o in finals]
                info["final_observation"] = self.as_tensor(np.stack(whole))
                info["_final_observation"] = self.as_tensor(info.pop("_final_obs"))
            return *map(self.as_tensor, (observations, rewards, terminated, truncated)), info
        faults = {
            "one reward": (observations, 1.0, terminated, truncated, info),
            "NaN reward": (observations, rewards * np.nan, terminated, truncated, info),
            "one row": (observations[0], rewards, terminated, truncated, info),
            "old tuple": (observations, rewards, terminated, info),
            "list of infos": (observations, rewards, terminated, truncated, [info]),
        }
        return faults.get(self.habit, (observations, rewards, terminated, truncated, info))


class Noise(VectorEnv):
    """It observes random values of a space. Each row's episodes end at random, every third step."""

    def __init__(self, num_envs, space):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        self.single_observation_space, self.single_action_space = space, spaces.Discrete(3)
        self.observation_space = gymnasium.vector.utils.batch_space(space, num_envs)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, actions):
        ends, sample = self.np_random.random(self.num_envs) < 1 / 3, self.observation_space.sample
        info = {"final_observation": sample(), "_final_observation": ends, "log": {"a": actions}}
        return sample(), actions / 2, np.zeros_like(ends), ends, info


class OnGpu(gymnasium.vector.VectorWrapper):
    """Gives all of a vector environment's arrays as tensors on a GPU, and spoils them at its next
    call, as a simulator that reuses its buffers would."""

    def __init__(self, env):
        super().__init__(env)
        self.given = []

    def _call(self, function, *arguments, **options):
        import torch
        from torch.utils._pytree import tree_map_only

        def to_host(tensor):
            assert tensor.is_cuda
            return tensor.numpy(force=True)

        def to_gpu(array):
            if array.dtype == object:
                return array
            self.given.append(torch.tensor(array, device="cuda"))
            return self.given[-1]

        while self.given:
            self.given.pop().fill_(1)
        arguments, options = tree_map_only(torch.Tensor, to_host, (arguments, options))
        return tree_map_only(np.ndarray, to_gpu, function(*arguments, **options))

    def reset(self, **options):
        return self._call(self.env.reset, **options)

    def step(self, actions):
        return self._call(self.env.step, actions)


def normalised(num_envs):
    return gymnasium.wrappers.vector.NormalizeReward(counters(num_envs))


class Lamps(VectorEnv):
    """One of three lamps is lit, in an image. Naming it earns 1, for each of four steps."""

    def __init__(self, num_envs):
        self.num_envs, self.metadata = num_envs, {"autoreset_mode": AutoresetMode.SAME_STEP}
        image, clock = spaces.Box(0, 255, (24, 24, 1), np.uint8), spaces.Discrete(5)
        self.single_observation_space = spaces.Dict({"image": image, "clock": clock})
        self.single_action_space = spaces.Discrete(3)

    def _light(self):
        self.lit = self.np_random.integers(3, size=self.num_envs)
        images = 255 * (np.arange(24)[:, None] // 8 == self.lit[:, None, None, None])
        images = np.broadcast_to(images, (self.num_envs, 24, 24, 1)).astype(np.uint8)
        return {"image": images, "clock": np.full(self.num_envs, self.steps)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._light(), {}

    def step(self, actions):
        rewards, self.steps = (actions == self.lit).astype(float), self.steps + 1
        observations, ends, info = self._light(), np.full(self.num_envs, self.steps == 4), {}
        if self.steps == 4:
            info, observations = {"final_obs": observations}, self.reset()[0]
        return observations, rewards, np.zeros_like(ends), ends, info
