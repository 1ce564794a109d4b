"""Real Atari play, and replay buffers filled with it."""

import itertools
from dataclasses import dataclass

import numpy as np

from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.tasks import parse_task
from paceline_replay.chunk import ChunkWriter
from paceline_replay.columns import TERMINAL
from paceline_replay.sampler import Sampler
from paceline_replay.shard import Shard, ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_replay.unpacking import Unpacker

GAME = "atari:MsPacman"
_CHUNK_STEPS = 32


def paper_env(task: str, **changes: str) -> EnvConfig:
    settings = {"task": task, "preset": "paper"} | {f"env.{k}": v for k, v in changes.items()}
    return UserSettings(Layer(None, dict(settings))).env_config()


@dataclass(frozen=True)
class Game:
    frames: np.ndarray  # One more than its steps.
    actions: np.ndarray
    rewards: np.ndarray


@dataclass(frozen=True)
class Recording:
    spec: EnvSpec
    games: list[Game]

    @classmethod
    def play(cls, games: int) -> "Recording":
        """Records so many games of random play."""
        env, played = make_env(parse_task(GAME), paper_env(GAME), seed=0), []
        for _ in range(games):
            frames, actions, rewards, over = [env.reset()[0][-1:]], [], [], False
            while not over:
                actions.append(env.action_space.sample())
                observation, _, over, _, info = env.step(actions[-1])
                frames.append(observation[-1:])
                rewards.append(info["learning_reward"])
            played.append(Game(np.array(frames), np.array(actions), np.array(rewards, "f")))
        env.close()
        return cls(env.env_spec, played)

    def repeated(self, steps: int) -> list[Game]:
        """Returns the recorded games over and over, as many as fit in so many steps."""
        games = []
        for game in itertools.cycle(self.games):
            if (steps := steps - len(game.actions)) < 0:
                break
            games.append(game)
        return games

    def fill_shard(self, steps: int, horizon_steps: int, compress: bool = True) -> Shard:
        return self.fill(ShardLayout(self.spec, steps, 2**62, horizon_steps, 0.5), compress)

    def fill(self, layout: ShardLayout, compress: bool = True) -> Shard:
        """Returns a shard that is full of the games. Any extra columns hold ones."""
        extras = {name: np.ones(column.shape) for name, column in layout.schema.extras.items()}
        shard, numbers = Shard(layout, np.random.SeedSequence(0)), itertools.count()
        for episode, game in enumerate(self.repeated(layout.capacity_steps)):
            writer, last = (
                ChunkWriter(self.spec, (0, 0, episode), game.frames[0], 0, layout.schema),
                len(game.actions),
            )
            for step in range(1, last + 1):
                taken = {"actions": game.actions[step - 1], "rewards": game.rewards[step - 1]}
                writer.add(taken | extras | {"flags": TERMINAL * (step == last)}, game.frames[step])
                if writer.steps == _CHUNK_STEPS or step == last:
                    shard.insert(writer.cut(next(numbers), step == last, compress))
        return shard

    def sampler(self, steps: int, horizon_steps: int, compress: bool = True) -> Sampler:
        """Returns a sampler, with no frame cache, of one shard that is filled with the recorded
        games."""
        shard, seed = self.fill_shard(steps, horizon_steps, compress), np.random.SeedSequence(1)
        return Sampler(Unpacker(self.spec), 1, lambda calls: [shard.exchange(*calls[0])], seed)
