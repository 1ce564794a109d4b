"""Image augmentation: integer shifts on uint8, and brightness jitter."""

from dataclasses import dataclass

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from torch import Tensor

from paceline_learner.device_batch import Observations, concatenate, map_fields
from paceline_learner.hardware.tuning import is_eager_on_cpu


def shift(images: Tensor, offsets: Tensor) -> Tensor:
    """Move (B, C, H, W) images by (B, 2) rows and columns, repeating edge pixels.

    It equals replicate-padding and then cropping. The result is channels-last.
    """
    if is_eager_on_cpu(images):
        return _shift_by_rows(images, offsets.numpy())
    count, channels, height, width = images.shape
    device = images.device
    rows = (torch.arange(height, device=device) + offsets[:, :1]).clamp(0, height - 1)
    columns = (torch.arange(width, device=device) + offsets[:, 1:]).clamp(0, width - 1)
    rows = (rows + torch.arange(count, device=device)[:, None] * height) * width
    sources = rows.int()[:, :, None] + columns.int()[:, None, :]
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, sources.flatten())
    return pixels.view(count, height, width, channels).permute(0, 3, 1, 2)


def _shift_by_rows(images: Tensor, offsets: np.ndarray) -> Tensor:
    """Copies whole rows, which a CPU does several times as fast as it gathers single pixels."""
    values, reach = images.permute(0, 2, 3, 1).contiguous().numpy(), abs(offsets).max(initial=0)
    pixels = values.view(f"V{values.shape[3] * values.itemsize}")[..., 0]
    padded = np.pad(pixels, [(0, 0), (reach, reach), (reach, reach)], "edge")
    crops = sliding_window_view(padded, (1, *pixels.shape[1:]))
    chosen = crops[np.arange(len(crops)), *(offsets + reach).T, 0]
    return torch.from_numpy(chosen[..., None].view(values.dtype)).permute(0, 3, 1, 2)


@dataclass(frozen=True)
class Augment:
    shift_pixels: int
    intensity_noise: float = 0.0

    def __call__(self, observations: Observations, shared_by: int = 1) -> Observations:
        """Changes only images. Each run of `shared_by` consecutive ones gets one draw."""
        return map_fields(lambda value: self._of_field(value, shared_by), observations)

    def two_views(self, observations: Observations, shared_by: int = 1) -> Observations:
        """Returns two augmented views, one after the other, in a batch of twice the size."""
        return concatenate([self(observations, shared_by) for _ in range(2)])

    def _of_field(self, images: Tensor, shared_by: int) -> Tensor:
        if images.dim() != 4:
            return images
        draws, device = len(images) // shared_by, images.device
        if reach := self.shift_pixels:
            offsets = torch.randint(-reach, reach + 1, (draws, 2), device=device)
            images = shift(images, offsets.repeat_interleave(shared_by, 0))
        if self.intensity_noise:
            noise = torch.randn(draws, 1, 1, 1, device=device).clamp(-2, 2)
            images = images * (1 + self.intensity_noise * noise).repeat_interleave(shared_by, 0)
        return images
