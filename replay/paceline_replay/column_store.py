"""The columns of a ring of rows, by slot, and running statistics of them."""

import numpy as np

from paceline_replay.columns import STATISTIC_TERMS, Columns, Schema
from paceline_replay.spec import EnvSpec
from paceline_replay.trees import SumTree


class ColumnStore:
    """A column that every step has is one array. A sparse one holds a reference for each slot, so
    that a large value takes memory only at the steps that have it."""

    def __init__(self, spec: EnvSpec, schema: Schema, slots: int) -> None:
        self._schema, self._declared = schema, schema.columns(spec)
        self._sparse = [name for name, column in self._declared.items() if column.every_steps > 1]
        self._values = {
            name: np.empty(slots, object)
            if name in self._sparse
            else np.zeros((slots, *column.shape), column.dtype)
            for name, column in self._declared.items()
        }
        self.flags = self._values["flags"]
        # Trees of sums and of counts. A plain running sum would keep a trace of evicted outliers.
        self._trees = {name: (SumTree(slots), SumTree(slots)) for name in schema.statistics}

    def put(self, slots: np.ndarray, columns: Columns, episode_steps: np.ndarray) -> None:
        """Stores the columns of rows that have these slots, so many steps into their episodes."""
        for name, column in self._declared.items():
            own = slots[column.has_value(episode_steps)] if name in self._sparse else slots
            self._set(name, own, columns[name] if name in columns else column.filled(len(own)))
        if self._trees:
            self._leave_out_of_statistics(slots[episode_steps == 0])

    def _set(self, name: str, slots: np.ndarray, values: np.ndarray) -> None:
        if name in self._sparse:
            for slot, value in zip(slots, values, strict=True):
                self._values[name][slot] = np.array(value, self._declared[name].dtype)
        else:
            self._values[name][slots] = values
        for key, statistic in self._schema.statistics.items():
            if statistic.column == name and len(slots):
                terms = STATISTIC_TERMS[statistic.kind](values.reshape(len(slots), -1) * np.ones(1))
                is_finite, (sums, counts) = np.isfinite(terms), self._trees[key]
                sums.set(slots, terms.sum(1, where=is_finite))
                counts.set(slots, is_finite.sum(1))

    def _leave_out_of_statistics(self, slots: np.ndarray) -> None:
        for sums, counts in self._trees.values():
            sums.set(slots, 0)
            counts.set(slots, 0)

    def drop(self, slots: np.ndarray) -> None:
        for name in self._sparse:
            self._values[name][slots] = None
        self._leave_out_of_statistics(slots)

    def take(self, slots: np.ndarray, is_real: np.ndarray, with_sparse: bool) -> Columns:
        """Returns the columns of (B, T) steps, with zeros where a step is not real."""
        columns, is_padding = {}, ~is_real
        for name, values in self._values.items():
            if name not in self._sparse and name != "flags":
                columns[name] = values.take(slots, axis=0)
                columns[name][is_padding] = 0
        for name in self._sparse if with_sparse else ():
            column = self._declared[name]
            wanted = is_real[:, :: column.every_steps]
            columns[name] = np.zeros((*wanted.shape, *column.shape), column.dtype)
            columns[name][wanted] = self._stacked(name, slots[:, :: column.every_steps][wanted])
        return columns

    def _stacked(self, name: str, slots: np.ndarray) -> np.ndarray:
        """Returns a sparse column's values at those of these slots that have one."""
        column = self._declared[name]
        held = [value for value in self._values[name][slots] if value is not None]
        return np.array(held, column.dtype).reshape(-1, *column.shape)

    def write(self, name: str, slots: np.ndarray, is_real: np.ndarray, values: np.ndarray) -> None:
        """Replaces the values of the real ones among (B, T) steps. `values` are as `take` gave."""
        stored = np.s_[:, :: self._declared[name].every_steps]
        self._set(name, slots[stored][is_real[stored]], values[is_real[stored]])

    def export_writable(self, slots: np.ndarray) -> Columns:
        """Returns the present values of the writable columns, for these slots in order."""
        return {
            name: self._stacked(name, slots) if name in self._sparse else self._values[name][slots]
            for name in self._schema.writable
        }

    def totals(self) -> dict[str, tuple[float, float]]:
        """Returns the sum and the count behind each statistic."""
        return {name: (sums.root, counts.root) for name, (sums, counts) in self._trees.items()}
