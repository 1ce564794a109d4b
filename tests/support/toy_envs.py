"""Small pixel tasks with known optima, and environments that misbehave on request."""

import os
import random
import sys
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

SIZE = 24


class _Toy(gymnasium.Env):
    observation_space = spaces.Box(0, 255, (SIZE, SIZE, 1), np.uint8)

    def _bar(self, position):
        """A bright bar at a position from -1 to 1."""
        image = np.zeros((SIZE, SIZE, 1), np.uint8)
        left = round((position + 1) / 2 * (SIZE - 4))
        image[:, left : left + 4] = 255
        return image


class Centre(_Toy):
    """From either edge, move to the middle and stay. The best return is 5.5; chance gets 1.6."""

    action_space = spaces.Box(-0.5, 0.5, (1,), np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.position, self.steps = self.np_random.choice([-1.0, 1.0]), 0
        return self._bar(self.position), {}

    def step(self, action):
        self.position = float(np.clip(self.position + action[0], -1, 1))
        self.steps += 1
        return self._bar(self.position), 1 - abs(self.position), False, self.steps == 6, {}


class Corridor(_Toy):
    """From either edge, walk three steps to the middle in four. Only arriving pays: the best
    return is 1, a constant action gets 0.5 or less, and chance 0.09."""

    action_space = spaces.Discrete(3, start=-1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cell, self.steps = int(self.np_random.choice([-3, 3])), 0
        return self._bar(self.cell / 3), {}

    def step(self, action):
        self.cell = int(np.clip(self.cell + action, -3, 3))
        self.steps += 1
        arrived = self.cell == 0
        image = self._bar(self.cell / 3)
        return image, float(arrived), arrived, self.steps == 4, {"is_success": arrived}


class Choice(_Toy):
    """One step. The bar is on the side whose action pays `best`, and the other pays `other`."""

    action_space = spaces.Discrete(2)

    def __init__(self, best=100, other=20):
        self.best, self.other = best, other

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side = int(self.np_random.integers(2))
        return self._bar(2 * self.side - 1), {}

    def step(self, action):
        return self._bar(0), self.best if action == self.side else self.other, True, False, {}


def _in_ray_actor():
    return "paceline_services.distributed.roles.actor" in sys.modules


def _in_ray_evaluator():
    return "paceline_services.distributed.roles.evaluator" in sys.modules


class Stamped(_Toy):
    """Writes its seed and step into its pixels, and in a Ray actor also into a log of its own.

    While the file `brake` exists, an actor's steps are slow, so a test sets the length of a run.
    """

    action_space = spaces.Discrete(2)

    def __init__(self, log=None, brake=None, noise=False, step_seconds=0):
        self.log, self.brake, self.noise, self.step_seconds = log, brake, noise, step_seconds

    def _image(self):
        image = np.zeros((SIZE, SIZE, 1), np.uint8)
        if self.noise and self.steps > 32:  # After the probe has measured its compression.
            image = self.np_random.integers(0, 256, image.shape, np.uint8)
        image[0, :8, 0] = np.array([self.episode, self.steps], "<u4").view(np.uint8)
        return image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode, self.steps = seed, 0
        return self._image(), {}

    def step(self, action):
        self.steps += 1
        if self.brake and _in_ray_evaluator() and os.path.exists(f"{self.brake}-evaluator"):
            time.sleep(0.2)
        if _in_ray_actor():
            time.sleep(0.1 if self.brake and os.path.exists(self.brake) else self.step_seconds)
            if self.log:
                with open(self.log, "a") as file:
                    file.write(f"{self.episode} {self.steps}\n")
        return self._image(), float(action), False, self.steps == 50, {"success": action == 1}


def read_stamp(frame):
    return tuple(frame[0, 0, :8].copy().view("<u4").tolist())


def logged_stamps(path):
    return [tuple(map(int, line.split())) for line in Path(path).read_text().splitlines()]


class Faulty(Centre):
    def __init__(self, fault, after=0):
        self.fault, self.steps_left = fault, after

    def step(self, action):
        image, reward, *rest = super().step(action)
        self.steps_left -= 1
        if self.steps_left < 0:
            if self.fault == "raise":
                raise ZeroDivisionError("the toy broke")
            if self.fault == "exit":
                os._exit(7)
            if self.fault == "sys.exit":
                sys.exit(0)
            time.sleep(10**6 * (self.fault == "hang"))
            rest[1] &= self.fault != "endless"
            image = image[1:] if self.fault == "shape" else image
            reward = {"nan": float("nan"), "huge": 1e30}.get(self.fault, reward)
        return image, reward, *rest


class Forgetful(Centre):
    """Ignores its seed."""

    def _bar(self, position):
        return np.random.default_rng().integers(0, 256, (SIZE, SIZE, 1), np.uint8)


class Careless(Centre):
    """Draws from the global generators and from its space, and never from its own."""

    def __init__(self):
        self.observation_space = spaces.Box(0, 255, (SIZE, SIZE, 1), np.uint8)
        self.bonus = np.random.rand()

    def _bar(self, position):
        image = self.observation_space.sample()
        image[0, :2, 0] = np.random.randint(256), random.randrange(256)
        return image

    def step(self, action):
        image, reward, *rest = super().step(action)
        return image, reward + self.bonus + np.random.normal() + random.gauss(), *rest


class Slide(gymnasium.Env):
    """A patterned square that actions move. It is paid for going toward the lit side."""

    observation_space = gymnasium.spaces.Box(0, 255, (32, 32, 3), np.uint8)
    action_space = gymnasium.spaces.Box(-1, 1, (2,), np.float32)
    PATTERN = np.random.default_rng(0).integers(60, 256, (4, 4, 3)).repeat(2, 0).repeat(2, 1)

    def _frame(self):
        frame = np.zeros((32, 32, 3), np.uint8)
        column, row = self.place.round().astype(int)
        frame[:3, slice(16) if self.side < 0 else slice(16, None)] = 255
        frame[row : row + 8, column : column + 8] = self.PATTERN
        return frame

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.side, self.steps = self.np_random.choice([-1, 1]), 0
        self.place = np.array([12, self.np_random.uniform(8, 20)])
        return self._frame(), {}

    def step(self, action):
        self.place, self.steps = (self.place + action).clip(0, 24), self.steps + 1
        return self._frame(), float(self.side * action[0]), False, self.steps == 10, {}


class Echo(_Toy):
    """Acts in the space that it is given, and answers each step as it is told to."""

    def __init__(self, space=Centre.action_space, terminated=False, info=None):
        self.action_space, self.terminated, self.info = space, terminated, info

    def reset(self, *, seed=None, options=None):
        return self._bar(0), None

    def step(self, action):
        self.last_action = action
        return self._bar(0), 0, self.terminated, False, self.info


class Flashing(_Toy):
    """Succeeds during its third frame alone. Its images are (C, H, W), in colour."""

    observation_space = spaces.Box(0, 255, (3, 30, 40), np.uint8)
    action_space = spaces.Box(np.float32([0, -4]), np.float32([10, 4]))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.zeros((3, 30, 40), np.uint8), {}

    def step(self, action):
        self.steps, self.last_action = self.steps + 1, action
        image = np.full((3, 30, 40), self.steps, np.uint8) * np.uint8([1, 2, 3])[:, None, None]
        return image, 1.0, self.steps == 7, False, {"success": self.steps == 3}


for toy in (Centre, Corridor, Choice, Stamped, Faulty, Forgetful, Careless, Echo, Flashing):
    gymnasium.register(f"{toy.__name__}-v0", toy)
gymnasium.register("Slide-v0", Slide)
