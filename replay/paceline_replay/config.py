"""Settings of the replay service."""

from typing import Literal

from pydantic import Field

from paceline_base.section import Section


class ReplayConfig(Section):
    shards: int = Field(1, ge=1, le=256, description="Shard processes.")
    capacity: int = Field(1_000_000, ge=1, description="Agent steps held, over all shards.")
    max_bytes: int | None = Field(
        None, ge=1, description="Byte budget over all shards. `null`: 70% of the memory."
    )
    samples_per_insert: float | None = Field(
        128.0,
        ge=1e-3,
        description="Batch size × updates per agent step. `null`: free-running.",
    )
    warmup_steps: int = Field(2000, ge=1, description="Agent steps before the first update.")
    compress: bool = Field(
        True,
        description="Compresses stored frames. Without that, sampling is faster and replay larger.",
    )
    chunk_steps: int = Field(32, ge=1, le=4096, description="Most steps in one chunk.")
    slack_steps: int | None = Field(
        None, ge=1, description="How far actors may run ahead of the learner. `null`: derived."
    )
    priority_exponent: float = Field(
        0.0, ge=0, le=1, description="The exponent α of priorities. 0 samples uniformly."
    )
    max_priority_lag_updates: int = Field(
        64,
        ge=0,
        le=1024,
        description="A prioritized batch lacks the priorities of at most so many earlier updates.",
    )
    importance_start: float = Field(
        0.4, ge=0, le=1, description="The importance-sampling exponent β at the end of warm-up."
    )
    importance_end: float = Field(
        1.0, ge=0, le=1, description="The importance-sampling exponent β once annealing has ended."
    )
    importance_end_step: int | None = Field(
        None, ge=1, description="Agent step at which β stops. `null`: the run's last."
    )


class DataConfig(Section):
    paths: list[str] = Field([], description="The datasets that the run learns from.")
    tasks: list[str] = Field([], description="The datasets' tasks or task sets to use. `[]`: all.")
    demos: int | None = Field(
        None, ge=1, description="Use only the first so many episodes, failures last. `null`: all."
    )
    videos: list[str] = Field([], description="Datasets that are learned from without actions.")
    share: float = Field(
        0.25,
        gt=0,
        lt=1,
        description="Fraction of each batch that comes from the data in `train`, and otherwise "
        "from the videos.",
    )
    held_out_share: float = Field(
        0.1,
        ge=0,
        lt=1,
        description="Fraction of a `robot:` task's episodes that are held out, to measure its "
        "loss on.",
    )
    held_out_by: Literal["identity", "position"] = Field(
        "identity",
        description="What chooses the held-out episodes: their `identity`, or their `position`, "
        "which runs of config format 1 used.",
    )
    sha256: str | None = Field(
        None, description="Checksum of the datasets' indexes. A run records it."
    )
