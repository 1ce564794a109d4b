"""Real Atari play, and replay buffers filled with it."""

import itertools
from dataclasses import dataclass

import numpy as np

from paceline.settings.resolve import Layer, UserSettings
from paceline_actors.config import EnvConfig
from paceline_actors.envs.factory import make_env
from paceline_actors.tasks import parse_task
from paceline_replay.block_writer import BlockWriter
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
        shard, slot = Shard(layout, np.random.SeedSequence(0)), np.array([0])
        writer = BlockWriter(self.spec, 1, schema=layout.schema, compress=compress)
        for game in self.repeated(layout.capacity_steps):
            writer.begin_episodes(slot, game.frames[0])
            for step, frame in enumerate(game.frames[1:]):
                is_last = step + 1 == len(game.actions)
                taken = {"actions": game.actions[step], "rewards": game.rewards[step]}
                taken |= extras | {"flags": TERMINAL * is_last}
                writer.add(slot, taken, frame, np.array([is_last]))
                if writer.steps == _CHUNK_STEPS or is_last:
                    shard.insert(*writer.cut())
        return shard

    def sampler(self, steps: int, horizon_steps: int, compress: bool = True) -> Sampler:
        """Returns a sampler, with no frame cache, of one shard that is filled with the recorded
        games."""
        shard, seed = self.fill_shard(steps, horizon_steps, compress), np.random.SeedSequence(1)
        return Sampler(Unpacker(self.spec), 1, lambda calls: [shard.exchange(*calls[0])], seed)
