"""Pretrained models from `transformers`: of images, for each frame of a stack, and of text."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_learner.networks.layers import trunk
from paceline_replay.fields import Text


@contextmanager
def loading(name: str, kind: str) -> Iterator[Any]:
    """Gives the `transformers` module, and explains a model that it cannot load."""
    require_extra("transformers", "transformers", f"transformers:{name}")
    import transformers

    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load the {kind} model {name}: {str(error).splitlines()[0]} "
            "Give its name on the model hub, or a folder that `save_pretrained` wrote."
        ) from error


class PretrainedVision(nn.Module):
    """`size` is the side to which frames are resized; by default, the one it was trained on."""

    is_pretrained = True
    mean: Tensor
    std: Tensor

    def __init__(
        self, name: str, frame_channels: int, patches: bool, size: int | None = None
    ) -> None:
        super().__init__()
        self.gives_patches = patches
        if frame_channels not in (1, 3):
            raise InputError(f"{name} takes grey or colour images, not {frame_channels} channels.")
        with loading(name, "vision") as transformers:
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
            recipe = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        self.model = getattr(model, "vision_model", model)  # CLIP's and SigLIP's half.
        sides = recipe.get("crop_size") or recipe["size"]
        self._size = size or (
            sides if isinstance(sides, int) else min(filter(None, sides.values()))
        )
        self._frame_channels = frame_channels
        for statistic, unchanged in (("mean", 0.0), ("std", 1.0)):
            given = recipe.get("do_normalize", True) and recipe.get(f"image_{statistic}")
            values = torch.tensor(given or unchanged).view(-1, 1, 1)
            self.register_buffer(statistic, values, persistent=False)

    def forward(self, images: Tensor) -> Tensor:
        frames = images.reshape(-1, self._frame_channels, *images.shape[2:])
        frames = functional.interpolate(frames, self._size, mode="bilinear").expand(-1, 3, -1, -1)
        hidden = self.model(pixel_values=(frames - self.mean) / self.std).last_hidden_state
        patches = hidden.flatten(2).mT if hidden.dim() == 4 else hidden
        if self.gives_patches:
            return patches.reshape(images.shape[0], -1, patches.shape[2])
        # Not the model's own pooler, which some checkpoints leave untrained.
        return patches.mean(1).reshape(images.shape[0], -1)


@functools.cache
def _language_model(name: str) -> tuple[Any, Any]:
    with loading(name, "language") as transformers:
        model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32).eval()
        return transformers.AutoTokenizer.from_pretrained(name), getattr(model, "text_model", model)


@functools.lru_cache(4096)
def _sentence_vector(name: str, text: str) -> Tensor:
    tokenizer, model = _language_model(name)
    with torch.no_grad():
        words = tokenizer(text, truncation=True, return_tensors="pt")["input_ids"]
        return model(input_ids=words).last_hidden_state[0].mean(0)


class PretrainedText(nn.Module):
    """A learned layer on a frozen model's mean token. That model reads each instruction once, on
    the CPU, and is no part of the weights."""

    traceable = False

    def __init__(self, name: str, features: int) -> None:
        super().__init__()
        self._name = name
        self.trunk = trunk(len(_sentence_vector(name, "a")), features)

    def forward(self, codes: Tensor) -> Tensor:
        texts = map(Text.decode, np.ascontiguousarray(codes.cpu().numpy()))
        vectors = torch.stack([_sentence_vector(self._name, text) for text in texts])
        return self.trunk(vectors.to(codes.device))
