"""The names of a run's hashes in the store."""

from typing import NamedTuple


class RunKeys(NamedTuple):
    weights: str
    allowances: str
    progress: str


def run_keys(run_token: str) -> RunKeys:
    return RunKeys(*(f"paceline:{run_token}:{name}" for name in RunKeys._fields))
