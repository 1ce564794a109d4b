"""`paceline.Replay`: sharded, compressed, prioritized n-step replay."""

from collections.abc import Mapping
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from pydantic import Field

from paceline.settings.resolve import UserSettings
from paceline.standalone.records import ActionLayout, RecordLayout
from paceline.standalone.samples import Sample, SampleWithColumns, Sequences
from paceline.standalone.writer import CHUNK_STEPS, Writer
from paceline_base.errors import InputError
from paceline_base.section import Section
from paceline_replay.batch import Batch, BatchRequest, Window, require_windows_fit
from paceline_replay.columns import Column, Schema, Statistic
from paceline_replay.fields import Fields, Image
from paceline_replay.sampler import Sampler
from paceline_replay.shard import Shard, ShardLayout
from paceline_replay.spec import EnvSpec
from paceline_replay.unpacking import Unpacker
from paceline_services.distributed.starting.remote_shards import call_shards, start_remote_shard

_NO_BYTE_LIMIT = 2**62


class _Settings(Section):
    capacity: int = Field(ge=1, le=10**9)
    shards: int = Field(ge=1, le=256)
    n_step: int = Field(ge=1, le=1000)
    discount: float = Field(ge=0, le=1)
    frame_stack: int | None = Field(ge=1, le=32)
    priority_exponent: float = Field(ge=0, le=1)


class Replay:
    """A sharded, compressed and prioritized replay buffer, for a training loop of your own.

    Its `reset`, `add` and `flush` are those of a `Writer` for the first environment.

    Args:
        observation: A Gymnasium space, or an example of an observation.
        action: A Gymnasium space, or an example of an action.
        capacity: The number of steps that all shards hold together.
        shards: The number of shards. They sample as one buffer would.
        n_step: The number of steps in a return of `sample`.
        discount: The discount for each step of such a return.
        frame_stack: With a number, add single frames, and samples get an axis of so many, oldest
            first.
        priority_exponent: A step is drawn in proportion to its priority to this power.
        seed: The seed of the draws.
        on_ray: Makes each shard an actor of the running Ray, so that its tasks can use writers.
        columns: By name, what else is stored with each step. `add` takes the values.
        statistics: By name, the means that `statistic` returns.
        sequence: A `Window.sequence`, to draw with `sample_sequences` in place of `sample`.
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
        columns: Mapping[str, Column] | None = None,
        statistics: Mapping[str, Statistic] | None = None,
        sequence: Window | None = None,
    ) -> None:
        given = {key: value for key, value in locals().items() if key in _Settings.model_fields}
        settings = self._settings = UserSettings().validate("", _Settings, given)
        if sequence is not None and not getattr(sequence, "is_sequence", False):
            raise InputError("`sequence` must be a paceline.Window.sequence(steps, burn_in_steps).")
        window = self._window = sequence or Window((0, settings.n_step), settings.n_step)
        schema = self._schema = Schema(dict(columns or {}), dict(statistics or {}))
        require_windows_fit(schema, [window])
        least = settings.shards * (
            2 * CHUNK_STEPS + window.held_steps + (settings.frame_stack or 1)
        )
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
            self._spec,
            each_holds,
            _NO_BYTE_LIMIT,
            window.steps,
            settings.priority_exponent,
            schema,
            window.burn_in_steps,
        )
        sampler_seed, *seeds = np.random.SeedSequence(seed).spawn(settings.shards + 1)
        self._shards = [(start_remote_shard if on_ray else Shard)(layout, one) for one in seeds]
        exchange = partial(call_shards, self._shards, "exchange")
        written = sequence or Window((0,), 1)  # A `Sample` has the columns of its first step alone.
        self._sampler = Sampler(
            Unpacker(self._spec), settings.shards, exchange, sampler_seed, written_window=written
        )
        self._writer_numbers = count()
        writer = self.writer()
        self.reset, self.add, self.flush = writer.reset, writer.add, writer.flush

    def writer(self) -> Writer:
        """Returns a writer for one more environment. The replay's own `reset`, `add` and `flush`
        serve the first."""
        return Writer(
            next(self._writer_numbers),
            self._shards,
            self._spec,
            self._layout,
            self._action,
            self._schema,
        )

    def __len__(self) -> int:
        """Returns the number of steps at which a sample can start."""
        self._sampler.refresh()
        return sum(stats.drawable for stats in self._sampler.stats)

    def _draw(self, size: int, as_sequences: bool) -> Batch:
        if as_sequences != self._window.is_sequence:
            raise InputError(
                "A replay with a `sequence` has `sample_sequences`, and any other has `sample`."
            )
        request = BatchRequest(size, self._window, prioritized=True)
        if size < 1 or not len(self) or not (batches := self._sampler.sample([request])):
            raise InputError(
                "Nothing can be drawn. Ask for 1 or more, once len(replay) is above 0."
            )
        return batches[0]

    def _observations(self, batch: Batch, stacks: np.ndarray) -> Any:
        wanted = stacks if self._settings.frame_stack else stacks[..., 0]
        return self._layout.from_frames(batch.frames[wanted])

    def sample(self, size: int, importance_exponent: float = 0.4) -> Sample:
        """Draws `size` steps with their n-step returns. `importance_exponent` is the β of the
        weights."""
        batch, settings = self._draw(size, as_sequences=False), self._settings
        first, last = (self._observations(batch, stacks) for stacks in batch.stacks)
        returns = batch.rewards @ settings.discount ** np.arange(settings.n_step)
        sample = Sample(
            observations=first,
            actions=self._action.from_numbers(batch.actions[:, 0]),
            returns=returns.astype(np.float32),
            discounts=(~batch.terminal * settings.discount**batch.lengths).astype(np.float32),
            next_observations=last,
            weights=_weights(batch, importance_exponent),
            keys=batch.keys,
        )
        columns = {name: batch.columns[name][:, 0] for name in self._schema.extras}
        return SampleWithColumns(**vars(sample), columns=columns) if columns else sample

    def sample_sequences(self, size: int, importance_exponent: float = 0.4) -> Sequences:
        """Draws `size` sequences. `importance_exponent` is the β of the weights."""
        batch = self._draw(size, as_sequences=True)
        actions = self._action.from_numbers(np.concatenate(batch.actions))
        return Sequences(
            observations=self._observations(batch, batch.stacks.swapaxes(0, 1)),
            actions=actions.reshape(size, -1, *actions.shape[1:]),
            **{name: batch.columns[name] for name in ("rewards", "terminal", "mask", "is_first")},
            columns={name: batch.columns[name] for name in self._schema.extras},
            weights=_weights(batch, importance_exponent),
            keys=batch.keys,
        )

    def update_priorities(self, keys: np.ndarray, priorities: Any) -> None:
        """Sets the priorities of drawn samples, such as to their absolute TD errors.

        Those of steps that were evicted meanwhile are dropped.
        """
        values = np.array(np.asarray(priorities), np.float64).ravel()
        if len(values) != len(keys):
            raise InputError(f"There are {len(keys)} keys, and {len(values)} priorities.")
        self._sampler.update_priorities(keys, values)

    def update_column(self, keys: np.ndarray, name: str, values: Any) -> None:
        """Replaces a `writable` column in drawn samples, by values in the sample's shape."""
        if name not in self._schema.writable:
            raise InputError(f"{name} is no column with writable=True. Declare it as one.")
        column, window = self._schema.extras[name], self._window
        steps = window.burn_in_steps + window.steps
        shape = (len(keys), *(column.window_shape(steps) if window.is_sequence else column.shape))
        if (values := np.array(np.asarray(values), column.dtype)).shape != shape:
            raise InputError(f"The values of {name} have the shape {values.shape}, not {shape}.")
        self._sampler.write_back(keys, {name: values if window.is_sequence else values[:, None]})

    def statistic(self, name: str) -> float:
        """Returns one of the declared `statistics`, over all the steps that the shards hold."""
        if name not in self._schema.statistics:
            raise InputError(f"There is no statistic {name}. Declare it in `statistics`.")
        self._sampler.refresh()
        return self._sampler.statistic(name)


def _weights(batch: Batch, exponent: float) -> np.ndarray:
    return ((batch.probabilities.min() / batch.probabilities) ** exponent).astype(np.float32)
