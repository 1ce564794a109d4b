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
    count, channels, height, width = images.shape
    device = images.device
    rows = (torch.arange(height, device=device) + offsets[:, :1]).clamp(0, height - 1)
    columns = (torch.arange(width, device=device) + offsets[:, 1:]).clamp(0, width - 1)
    rows = (rows + torch.arange(count, device=device)[:, None] * height) * width
    sources = rows.int()[:, :, None] + columns.int()[:, None, :]
    pixels = images.permute(0, 2, 3, 1).reshape(-1, channels).index_select(0, sources.flatten())
    return pixels.view(count, height, width, channels).permute(0, 3, 1, 2)


def shift_by_rows(images: Tensor, offsets: Tensor, reach: int) -> Tensor:
    """Does what `shift` does, for offsets within ±`reach`. A CPU copies whole rows faster than
    pixels."""
    count, channels, height, width = images.shape
    pixels = images.permute(0, 2, 3, 1).contiguous().numpy()
    whole_pixels = pixels.view(f"V{channels * pixels.itemsize}")[..., 0]
    padded = np.empty((count, height + 2 * reach, width + 2 * reach), whole_pixels.dtype)
    middle = padded[:, reach:-reach]
    middle[:, :, reach:-reach] = whole_pixels
    middle[:, :, :reach], middle[:, :, -reach:] = whole_pixels[:, :, :1], whole_pixels[:, :, -1:]
    padded[:, :reach], padded[:, -reach:] = middle[:, :1], middle[:, -1:]
    crops = sliding_window_view(padded, (height, width), axis=(1, 2))  # type: ignore[call-overload]
    chosen = crops[np.arange(count), *(offsets + reach).numpy().T]
    return torch.from_numpy(chosen.view(pixels.dtype).reshape(pixels.shape)).permute(0, 3, 1, 2)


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
            offsets = offsets.repeat_interleave(shared_by, 0)
            if is_eager_on_cpu(images):
                images = shift_by_rows(images, offsets, reach)
            else:
                images = shift(images, offsets)
        if self.intensity_noise:
            noise = torch.randn(draws, 1, 1, 1, device=device).clamp(-2, 2)
            images = images * (1 + self.intensity_noise * noise).repeat_interleave(shared_by, 0)
        return images
