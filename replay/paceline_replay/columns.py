"""A step is a record of named columns. This file says which ones a run has, and what they hold.

Every step has an action, a reward and flags. An agent may declare extra columns, which replay
stores and returns without knowing what they mean.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from paceline_base.errors import InputError
from paceline_replay.spec import EnvSpec

Columns = dict[str, np.ndarray]  # By name. The first axis counts rows, steps or windows.

# The bits of the `flags` column.
TERMINAL = 1  # The step into this row cuts the bootstrap. After a lost life the episode goes on.
STACK_START = 2  # Frame stacks do not reach behind this row.

PRIORITY = "priorities"  # Updates write it as they do a column, and shards keep it in their trees.
STEP_COLUMNS = ("actions", "rewards", "flags")
# Replay adds these to a batch, so no agent may declare them.
_BATCH_COLUMNS = "lengths terminal probabilities mask is_first returns_to_go data_rows".split()  # noqa: SIM905
STATISTIC_TERMS = {"mean": np.positive, "mean_absolute": np.abs, "mean_square": np.square}


def _holds(dtype: np.dtype[Any], values: np.ndarray) -> bool:
    """Whether the type can store these values. Only a type of floats may round them."""
    if values.dtype.kind not in "biuf":
        return False
    with np.errstate(invalid="ignore"):
        return dtype.kind == "f" or np.array_equal(values.astype(dtype), values)


@dataclass(frozen=True)
class Column:
    """Declares a value that replay stores with each step, beside its action and reward.

    Args:
        shape: The shape of one step's value. `()` is a single number.
        dtype: The name of a NumPy type of numbers or booleans.
        every_steps: The value is stored for steps 0, `every_steps`, 2 × `every_steps` and so on of
            each episode, and sequences start at those steps alone. Above 1 it needs a sequence.
        fill: The value of a step for which the policy recorded none, as in the random warm-up or
            in a dataset that lacks the column. With `None`, such steps are refused.
        writable: Whether an update may replace the stored values, by `AgentStep.columns`.
    """

    shape: tuple[int, ...] = ()
    dtype: str = "float32"
    every_steps: int = 1
    fill: float | None = None
    writable: bool = False

    def __post_init__(self) -> None:
        try:
            example = np.broadcast_to(np.zeros((), self.dtype), self.shape)
        except (TypeError, ValueError):
            example = np.array(None)
        is_valid = example.dtype.kind in "biuf" and example.size and self.every_steps >= 1
        if not (is_valid and _holds(example.dtype, np.array(self.fill or 0))):
            raise InputError(
                f"{self} cannot be stored. Give a shape of positive sizes, a NumPy type of numbers "
                "such as 'float32' that holds the fill, and an every_steps of 1 or more."
            )
        object.__setattr__(self, "shape", example.shape)
        object.__setattr__(self, "dtype", example.dtype.name)

    @property
    def as_stored(self) -> "Column":
        """The part of the declaration that says how stored values are laid out."""
        return replace(self, fill=None, writable=False)

    def has_value(self, episode_steps: np.ndarray) -> np.ndarray:
        """Whether each row has a value, given the steps that its episode had taken at its frame."""
        is_due = (episode_steps - 1) % self.every_steps == 0
        return is_due & ((episode_steps > 0) | (self.every_steps == 1))

    def value_count(self, episode_steps: np.ndarray) -> int:
        """Returns how many of such rows have a value."""
        return int(np.count_nonzero(self.has_value(episode_steps)))

    def window_shape(self, steps: int) -> tuple[int, ...]:
        """Returns the shape of the column's values in one window of so many steps."""
        return (-(-steps // self.every_steps), *self.shape)

    def filled(self, count: int) -> np.ndarray:
        """Returns so many values for steps that have none of their own."""
        return np.full((count, *self.shape), self.fill or 0, self.dtype)

    def __str__(self) -> str:
        return f"A column of {self.dtype} {self.shape} with every_steps={self.every_steps}"


@dataclass(frozen=True)
class Statistic:
    """Asks replay for a mean of one column, over all the steps that all of its shards hold.

    Args:
        column: `"rewards"`, `"actions"` or the name of a declared column.
        kind: `"mean"`, `"mean_absolute"` or `"mean_square"`. Values that are not finite are
            left out.
    """

    column: str
    kind: str = "mean"


@dataclass(frozen=True)
class Schema:
    """What a run's agent asks replay to keep, beyond frames, actions and rewards."""

    extras: Mapping[str, Column] = field(default_factory=dict)
    statistics: Mapping[str, Statistic] = field(default_factory=dict)

    def __post_init__(self) -> None:
        taken = [*STEP_COLUMNS, *_BATCH_COLUMNS, PRIORITY]
        for name in [*self.extras, *self.statistics]:
            if name in taken:
                raise InputError(f"A batch already has something named {name}. Rename yours.")
            taken.append(name)
        for name, statistic in self.statistics.items():
            known = ["actions", "rewards", *self.extras]
            if statistic.column not in known or statistic.kind not in STATISTIC_TERMS:
                raise InputError(
                    f"The statistic {name} must be the {' or '.join(STATISTIC_TERMS)} of "
                    f"{' or '.join(known)}. It is {statistic}."
                )

    def columns(self, spec: EnvSpec) -> dict[str, Column]:
        """Returns every column of a step. This is the one place that lists them."""
        return {
            "actions": Column(spec.action_shape, spec.action_dtype.name),
            "rewards": Column(),
            "flags": Column(dtype="uint8"),
            **self.extras,
        }

    @property
    def start_every_steps(self) -> int:
        """Windows start only at multiples of this step, where every column has a value."""
        return math.lcm(*(column.every_steps for column in self.extras.values()))

    @property
    def writable(self) -> list[str]:
        return [name for name, column in self.extras.items() if column.writable]

    @property
    def extra_bytes_per_step(self) -> int:
        return sum(-(-c.filled(1).nbytes // c.every_steps) for c in self.extras.values())

    def complete(self, recorded: Mapping[str, np.ndarray], rows: int) -> Columns:
        """Checks the values that were given for one step of so many environments, and fills in the
        columns that were left out."""
        if unknown := recorded.keys() - self.extras.keys():
            raise InputError(f"A step has a value for {min(unknown)}. Declare it in `columns`.")
        columns = {}
        for name, column in self.extras.items():
            if (values := recorded.get(name)) is None and column.fill is None:
                raise InputError(f"A step has no value for {name}. Record one, or give a `fill`.")
            values = column.filled(rows) if values is None else values
            if values.shape != (rows, *column.shape) or not _holds(np.dtype(column.dtype), values):
                raise InputError(
                    f"The column {name} takes {column.dtype} {column.shape} for each of {rows} "
                    f"environments, and was given {values.dtype} {values.shape}. Make them match."
                )
            columns[name] = values
        return columns

    def require_served_by(self, stored: Mapping[str, Column], source: str) -> None:
        """Refuses stored steps whose extra columns are not the ones that are declared."""
        for name, column in self.extras.items():
            if name not in stored and column.fill is None:
                raise InputError(
                    f"The agent needs the column {name}, which {source} lacks. Use steps that "
                    "this agent collected, or give the column a `fill`."
                )
            if name in stored and stored[name].as_stored != column.as_stored:
                raise InputError(
                    f"The column {name} in {source} is not the one that the agent declares. "
                    f"{stored[name]} is stored. {column} is declared. Make the agent's match."
                )


NO_EXTRAS = Schema()


class HasStepColumns:
    """Gives the columns that every step has as attributes too."""

    columns: Columns

    @property
    def actions(self) -> np.ndarray:
        return self.columns["actions"]

    @property
    def rewards(self) -> np.ndarray:
        return self.columns["rewards"]

    @property
    def flags(self) -> np.ndarray:
        return self.columns["flags"]

    @property
    def extras(self) -> Columns:
        return {name: values for name, values in self.columns.items() if name not in STEP_COLUMNS}
