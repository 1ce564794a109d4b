"""A pretrained vision model from `transformers`, applied to each frame of a stack."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_base.errors import InputError
from paceline_base.extras import require_extra


class PretrainedVision(nn.Module):
    """`size` is the side to which frames are resized; by default, the one it was trained on."""

    is_pretrained = True
    mean: Tensor
    std: Tensor

    def __init__(self, name: str, frame_channels: int, size: int | None = None) -> None:
        super().__init__()
        require_extra("transformers", "transformers", f"agent.encoder=transformers:{name}")
        import transformers

        if frame_channels not in (1, 3):
            raise InputError(f"{name} takes grey or colour images, not {frame_channels} channels.")
        transformers.logging.disable_progress_bar()
        try:
            model = transformers.AutoModel.from_pretrained(name, dtype=torch.float32)
            recipe = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot load the vision model {name}: {str(error).splitlines()[0]} "
                "Give its name on the model hub, or a folder that `save_pretrained` wrote."
            ) from error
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
        # Not the model's own pooler, which some checkpoints leave untrained.
        pooled = hidden.mean((2, 3)) if hidden.dim() == 4 else hidden.mean(1)
        return pooled.reshape(images.shape[0], -1)
