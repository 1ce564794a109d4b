"""Decoded frames on the learner's device, and the batches that are gathered from them."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from paceline_learner.device_batch import (
    DeviceBatch,
    Observations,
    SequenceBatch,
    map_fields,
    split_rows,
    unpack_observations,
)
from paceline_learner.hardware.gpu_share import GATHER_BYTES
from paceline_replay.batch import Batch
from paceline_replay.fields import Fields
from paceline_replay.stacking import stack_channels_last

_CPU_GATHER_BYTES = 2**23  # The parts of one gather are freed together.


def stack_on_device(cached: Tensor, frames: Tensor | None, stacks: Tensor) -> Tensor:
    """(B, S) indices, which count through `cached` and then `frames`, give (B, S·C, H, W)."""
    indices = stacks.flatten()
    if frames is None:
        chosen = cached.index_select(0, indices)
    else:
        chosen = frames.index_select(0, (indices - len(cached)).clamp(min=0))
        if len(cached):
            held = cached.index_select(0, indices.clamp(max=len(cached) - 1))
            chosen = torch.where((indices < len(cached)).view(-1, 1, 1, 1), held, chosen)
    return chosen.view(len(stacks), -1, *cached.shape[2:])


def _images_channels_last(value: Tensor) -> Tensor:
    return value.contiguous(memory_format=torch.channels_last) if value.dim() == 4 else value


class FrameCache:
    """Rings of decoded frames, one for each shard. With none, it only stacks streamed frames.

    Use it from one thread and one CUDA stream: their order is what keeps a write from overtaking
    the gather of a batch that names the slot.
    """

    def __init__(
        self, fields: Fields, device: torch.device, ring_slots: Sequence[int] = ()
    ) -> None:
        self._fields, frame_shape = fields, fields.frame_shape
        self.ring_slots = list(ring_slots)
        slots = sum(ring_slots) + 1 if ring_slots else 0
        if device.type == "cpu":  # NumPy asks for huge pages. Each is committed when first written.
            self._frames = torch.from_numpy(np.empty((slots, *frame_shape), np.uint8))
        else:
            self._frames = torch.empty((slots, *frame_shape), dtype=torch.uint8, device=device)
        self._frames[-1:] = 0

    def write(self, first_slot: int, frames: np.ndarray) -> None:
        slots = self._frames[first_slot : first_slot + len(frames)]
        slots.copy_(torch.from_numpy(frames), non_blocking=True)

    def gather(self, batch: Batch, parts: int = 1) -> Iterator[DeviceBatch]:
        """Copies the observations of a batch out of the cache, in so many equal parts."""
        tensors = zip(*(self._send(a).chunk(parts) for a in batch.columns.values()), strict=True)
        columns = (dict(zip(batch.columns, part, strict=True)) for part in tensors)
        if batch.window.is_sequence:
            in_order = batch.stacks.swapaxes(0, 1).reshape(1, -1, batch.stacks.shape[2])
            return map(
                SequenceBatch.of_rows, self._observations(batch, in_order, parts)[0], columns
            )
        by_part = zip(*self._observations(batch, batch.stacks, parts), strict=True)
        states = (dict(zip(batch.window.keys, part, strict=True)) for part in by_part)
        return map(DeviceBatch, states, columns)

    def _observations(
        self, batch: Batch, stacks: np.ndarray, parts: int
    ) -> list[list[Observations]]:
        """Gathers (G, B, frame_stack) indices of frames, as G lists of so many equal parts."""
        cached = self._frames
        if cached.is_cpu and self._fields.lone_uint8_image:
            return [self._stack_on_cpu(batch, group, parts) for group in stacks]
        frames = self._send(batch.frames) if len(batch.frames) > 1 or not len(cached) else None
        return [self._stack(frames, group, parts) for group in self._send(stacks)]

    def _stack_on_cpu(self, batch: Batch, stacks: np.ndarray, parts: int) -> list[Observations]:
        cached, rows, observations = (
            self._frames.numpy(),
            len(stacks) // parts,
            list[Observations](),
        )
        part_bytes = rows * stacks.shape[1] * math.prod(self._fields.frame_shape)
        step = rows * max(_CPU_GATHER_BYTES // part_bytes, 1)
        for start in range(0, len(stacks), step):
            images = stack_channels_last(cached, batch.frames, stacks[start : start + step])
            observations += (
                torch.from_numpy(images)
                .movedim(3, 1)
                .split_with_sizes([rows] * (len(images) // rows))
            )
        return observations

    def _stack(self, frames: Tensor | None, stacks: Tensor, parts: int) -> list[Observations]:
        """Gathers several parts at a time, which spares the host a launch for each."""
        rows, observations = len(stacks) // parts, list[Observations]()
        part_bytes = rows * stacks.shape[1] * math.prod(self._fields.frame_shape)
        for together in stacks.split(rows * max(GATHER_BYTES // part_bytes, 1)):
            stacked = stack_on_device(self._frames, frames, together)
            fields = map_fields(_images_channels_last, unpack_observations(self._fields, stacked))
            observations += split_rows(fields, rows)
        return observations

    def _send(self, array: np.ndarray) -> Tensor:
        tensor = torch.from_numpy(array)
        if self._frames.is_cuda:
            tensor = tensor.pin_memory()
        return tensor.to(self._frames.device, non_blocking=True)
