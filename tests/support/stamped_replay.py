"""Episodes whose pixels say where they came from, and a plain-list oracle of their windows."""

from dataclasses import dataclass, field

import numpy as np

from paceline_replay.block_writer import BlockWriter
from paceline_replay.columns import NO_EXTRAS, STACK_START, TERMINAL
from paceline_replay.sampler import Sampler
from paceline_replay.shard import Shard, ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_replay.unpacking import Unpacker


def make_spec(frame_stack=3, padding="repeat"):
    return EnvSpec.of_square_image(1, 4, frame_stack, padding, discrete=True, action_size=10**6)


def stamped_frame(actor, episode, step):
    words = np.array([actor + 1, episode, step, (episode * 7919 + step) ** 2 % 2**32], "<u4")
    return words.view(np.uint8).reshape(1, 4, 4)


def stamped_columns(actor, episode, step):
    """A step's values for the extra columns `place` and `state`, where a schema declares them."""
    return {"place": [actor + 1, episode, step], "state": [[episode + 0.5, step + 0.5]]}


def read_stamp(frame):
    actor, episode, step, _ = frame.reshape(-1).view("<u4").tolist()
    if actor == 0:
        assert not frame.any()
        return None
    assert np.array_equal(frame, stamped_frame(actor - 1, episode, step))
    return actor - 1, episode, step


@dataclass
class Episode:
    actions: list = field(default_factory=list)
    rewards: list = field(default_factory=list)
    terminal_steps: set = field(default_factory=set)
    stack_starts: set = field(default_factory=lambda: {0})


class StampedActor:
    def __init__(
        self, spec, actor, episodes, incarnation=0, first_episode=0, compress=True, schema=NO_EXTRAS
    ):
        self.actor, self.episodes, self.episode, self.has_ended = (
            actor,
            episodes,
            first_episode - 1,
            True,
        )
        options = {"schema": schema, "compress": compress, "first_episode": first_episode}
        self.writer = BlockWriter(spec, 1, actor, incarnation, **options)

    def block(self, steps, end=None, lose_life_at=None, restart_stack=False):
        """Returns a block of one chunk. `end` is None, "terminal" or "time limit"."""
        if self.has_ended:
            self.episode += 1
            self.episodes[self.actor, self.episode] = Episode()
            self.writer.begin_episodes(np.array([0]), stamped_frame(self.actor, self.episode, 0))
        record = self.episodes[self.actor, self.episode]
        for index in range(steps):
            step, flags = len(record.actions), 0
            record.actions.append(1000 * self.episode + step + 1)
            record.rewards.append(self.actor + step + 0.5)
            if index == lose_life_at or (end == "terminal" and index == steps - 1):
                record.terminal_steps.add(step)
                flags |= TERMINAL
            if index == lose_life_at and restart_stack:
                record.stack_starts.add(step + 1)
                flags |= STACK_START
            frame = stamped_frame(self.actor, self.episode, step + 1)
            taken = {"actions": record.actions[-1], "rewards": record.rewards[-1], "flags": flags}
            taken |= stamped_columns(self.actor, self.episode, step)
            self.has_ended = end is not None and index == steps - 1
            self.writer.add(np.array([0]), taken, frame, np.array([self.has_ended]))
        (block,) = self.writer.cut()
        return block


def check_batch(batch, episodes, spec):
    """Compare each window with the oracle's. Returns the stamps of the steps drawn."""
    drawn = []
    for row in range(len(batch.lengths)):
        actor, episode, step = read_stamp(batch.frames[batch.stacks[0, row, -1]])
        record = episodes[actor, episode]
        length = min(batch.window.steps, len(record.actions) - step)
        cuts = [t - step + 1 for t in record.terminal_steps if step <= t < step + length]
        length = min(cuts, default=length)
        padding = [0] * (batch.window.steps - length)
        assert length >= 1
        assert batch.lengths[row] == length
        assert batch.terminal[row] == bool(cuts)
        assert batch.actions[row].tolist() == record.actions[step : step + length] + padding
        assert batch.rewards[row].tolist() == record.rewards[step : step + length] + padding
        for position, offset in enumerate(batch.window.states):
            newest = step + min(offset, length)
            start = max(s for s in record.stack_starts if s <= newest)
            filler = (actor, episode, start) if spec.padding == "repeat" else None
            wanted = range(newest - spec.frame_stack + 1, newest + 1)
            expected = [(actor, episode, t) if t >= start else filler for t in wanted]
            assert [read_stamp(batch.frames[i]) for i in batch.stacks[position, row]] == expected
        drawn.append((actor, episode, step))
    return drawn


def make_shard(
    spec, capacity=1000, horizon=3, exponent=0.0, max_bytes=2**40, seed=0, incarnation=0, **extras
):
    layout = ShardLayout(spec, capacity, max_bytes, horizon, exponent, **extras)
    return Shard(layout, np.random.SeedSequence(seed), incarnation)


def make_sampler(spec, shards, seed=0, **options):
    def exchange(calls):
        return [shard.exchange(*call) for shard, call in zip(shards, calls, strict=True)]

    sampler = Sampler(
        Unpacker(spec), len(shards), exchange, np.random.SeedSequence(seed), **options
    )
    sampler.refresh()
    return sampler
