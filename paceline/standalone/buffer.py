"""`paceline.Replay`: sharded, compressed, prioritized n-step replay."""

from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from pydantic import Field

from paceline.settings.resolve import UserSettings
from paceline.standalone.records import ActionLayout, RecordLayout
from paceline.standalone.writer import CHUNK_STEPS, Writer
from paceline_base.errors import InputError
from paceline_base.section import Section
from paceline_replay.batch import BatchRequest, Window
from paceline_replay.fields import Fields, Image
from paceline_replay.sampler import Sampler
from paceline_replay.shard import Shard, ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_replay.unpacking import Unpacker
from paceline_services.distributed.remote_shards import call_shards, start_remote_shard

_NO_BYTE_LIMIT = 2**62


class _Settings(Section):
    capacity: int = Field(ge=1, le=10**9)
    shards: int = Field(ge=1, le=256)
    n_step: int = Field(ge=1, le=1000)
    discount: float = Field(ge=0, le=1)
    frame_stack: int | None = Field(ge=1, le=32)
    priority_exponent: float = Field(ge=0, le=1)


@dataclass(frozen=True)
class Sample:
    """NumPy arrays. The target of a value is `returns + discounts * value(next_observations)`."""

    observations: Any
    actions: np.ndarray
    returns: np.ndarray  # The discounted rewards of up to `n_step` steps.
    discounts: np.ndarray  # Zero after a termination, and not after a time limit.
    next_observations: Any
    weights: np.ndarray  # Importance weights, of which the largest is 1.
    keys: np.ndarray  # For `update_priorities`.


class Replay:
    """`observation` and `action` are Gymnasium spaces, or an example of each.

    With a `frame_stack`, add single frames: samples get an axis of so many, oldest first. With
    `on_ray`, each shard is an actor of the running Ray, and writers can be sent to its tasks.
    """

    def __init__(
        self,
        observation: Any,
        action: Any,
        *,
        capacity: int = 1_000_000,
        shards: int = 1,
        n_step: int = 1,
        discount: float = 0.99,
        frame_stack: int | None = None,
        priority_exponent: float = 0.6,
        seed: int = 0,
        on_ray: bool = False,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in _Settings.model_fields}
        settings = self._settings = UserSettings().validate("", _Settings, given)
        least = settings.shards * (2 * CHUNK_STEPS + settings.n_step + (settings.frame_stack or 1))
        if settings.capacity < least:
            raise InputError(f"A capacity of {capacity} is too small. Use {least} or more.")
        observation, action = (
            x.sample() if hasattr(x, "sample") else x for x in (observation, action)
        )
        self._layout, self._action = RecordLayout(observation), ActionLayout(action)
        frame = Fields({"bytes": Image(1, 1, self._layout.dtype.itemsize)})
        self._spec = EnvSpec(
            frame, settings.frame_stack or 1, "repeat", self._action.is_index, self._action.size
        )
        each_holds = settings.capacity // settings.shards
        layout = ShardLayout(
            self._spec, each_holds, _NO_BYTE_LIMIT, settings.n_step, settings.priority_exponent
        )
        sampler_seed, *seeds = np.random.SeedSequence(seed).spawn(settings.shards + 1)
        self._shards = [(start_remote_shard if on_ray else Shard)(layout, one) for one in seeds]
        exchange = partial(call_shards, self._shards, "exchange")
        self._sampler = Sampler(Unpacker(self._spec), settings.shards, exchange, sampler_seed)
        self._writer_numbers = count()
        writer = self.writer()
        self.reset, self.add, self.flush = writer.reset, writer.add, writer.flush

    def writer(self) -> Writer:
        """Returns a writer for one more environment. The replay's own `reset`, `add` and `flush`
        serve the first."""
        return Writer(
            next(self._writer_numbers), self._shards, self._spec, self._layout, self._action
        )

    def __len__(self) -> int:
        """The steps that can be drawn."""
        self._sampler.refresh()
        return sum(stats.drawable for stats in self._sampler.stats)

    def sample(self, size: int, importance_exponent: float = 0.4) -> Sample:
        settings = self._settings
        request = BatchRequest(
            size, Window((0, settings.n_step), settings.n_step), prioritized=True
        )
        if size < 1 or not len(self) or not (batches := self._sampler.sample([request])):
            raise InputError(
                "Nothing can be drawn. Ask for 1 or more, once len(replay) is above 0."
            )
        (batch,) = batches
        stacks = batch.stacks if settings.frame_stack else batch.stacks[..., 0]
        first, last = (self._layout.from_frames(batch.frames[rows]) for rows in stacks)
        weights = (batch.probabilities.min() / batch.probabilities) ** importance_exponent
        return Sample(
            observations=first,
            actions=self._action.from_numbers(batch.actions[:, 0]),
            returns=(batch.rewards @ settings.discount ** np.arange(settings.n_step)).astype(
                np.float32
            ),
            discounts=(~batch.terminal * settings.discount**batch.lengths).astype(np.float32),
            next_observations=last,
            weights=weights.astype(np.float32),
            keys=batch.keys,
        )

    def update_priorities(self, keys: np.ndarray, priorities: Any) -> None:
        """Such as absolute TD errors. Those of steps that were evicted meanwhile are dropped."""
        values = np.array(np.asarray(priorities), np.float64).ravel()
        if len(values) != len(keys):
            raise InputError(f"There are {len(keys)} keys, and {len(values)} priorities.")
        self._sampler.update_priorities(keys, values)
