"""Batches of noise in the shapes that replay gives, for timing an update or sizing it."""

import numpy as np
import torch

from paceline_learner.device_batch import (
    DeviceBatch,
    Observations,
    SequenceBatch,
    unpack_observations,
)
from paceline_replay.batch import BatchRequest
from paceline_replay.columns import NO_EXTRAS, Schema
from paceline_replay.spec import EnvSpec


def random_batch(
    spec: EnvSpec, request: BatchRequest, device: torch.device, schema: Schema = NO_EXTRAS
) -> DeviceBatch:
    """Returns whole windows of noise. An update's time does not depend on what the pixels show."""
    count, window = request.size, request.window
    steps = window.burn_in_steps + window.steps
    # Other fields hold floats, which any four bytes below 64 keep finite.
    limit = 256 if spec.fields.lone_uint8_image else 64

    def observations(rows: int) -> Observations:
        shape = (rows, *spec.observation_shape)
        stacks = torch.randint(limit, shape, dtype=torch.uint8, device=device)
        if spec.fields.lone_uint8_image:
            return stacks.contiguous(memory_format=torch.channels_last)
        return unpack_observations(spec.fields, stacks.view(rows, spec.frame_stack, 1, -1))

    columns = {
        "actions": torch.randint(spec.action_size, (count, steps))
        if spec.discrete
        else torch.rand(count, steps, spec.action_size) * 2 - 1,
        "rewards": torch.rand(count, steps),
        "lengths": torch.full((count,), window.steps),
        "terminal": torch.zeros((count, steps) if window.is_sequence else count, dtype=torch.bool),
        "probabilities": torch.rand(count).double() + 0.1,
        "returns_to_go": torch.zeros(count),
        "data_rows": torch.arange(count),
        **{name: torch.ones(count) for name in schema.statistics},
    }
    for name, column in schema.extras.items():
        shape = (count, *column.window_shape(steps))
        columns[name] = torch.from_numpy(np.ones(shape, column.dtype))
    if window.is_sequence:
        columns["mask"] = torch.ones(count, steps, dtype=torch.bool)
        columns["is_first"] = torch.zeros(count, steps + 1, dtype=torch.bool)
    columns = {name: values.to(device) for name, values in columns.items()}
    if window.is_sequence:
        return SequenceBatch.of_rows(observations(count * (steps + 1)), columns)
    return DeviceBatch({key: observations(count) for key in window.keys}, columns)
