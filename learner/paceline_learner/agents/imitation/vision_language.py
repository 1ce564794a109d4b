"""A pretrained vision-language model of the SmolVLM or Idefics3 family, tuned with LoRA.

Only its adapters are part of a run's weights. The rest is loaded again by its name.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_base.errors import InputError
from paceline_base.extras import require_extra
from paceline_learner.agents.imitation.config import TraceVlaConfig
from paceline_learner.device_batch import Observations
from paceline_learner.encoders.config import TRANSFORMERS_PREFIX, EncoderConfig
from paceline_learner.encoders.encoder import VECTORS, Encoder
from paceline_learner.encoders.non_visual import vector_encoder
from paceline_learner.encoders.pretrained import loading
from paceline_replay.fields import Vector
from paceline_replay.spec import EnvSpec

_FAMILIES = ("idefics3", "smolvlm")
_MENTION = "The second image has the visual trace of the robot's recent motion. "


def _keep_frozen_out_of_state(module: nn.Module) -> None:
    frozen = {name for name, p in module.named_parameters() if not p.requires_grad}

    def leave_out(_module: nn.Module, state: dict[str, Any], prefix: str, _metadata: Any) -> None:
        for name in frozen:
            del state[prefix + name]

    def supply(module: nn.Module, state: dict[str, Any], prefix: str, *_: Any) -> None:
        state.update({prefix + name: module.get_parameter(name) for name in frozen})

    module.register_state_dict_post_hook(leave_out)
    module.register_load_state_dict_pre_hook(supply)


class VisionTower(Encoder):
    """An encoder that turns each image's newest frame into tokens of the language model, and all
    vectors into one more."""

    mean: Tensor
    std: Tensor

    def __init__(
        self, model: Any, recipe: dict[str, Any], pixels: int, spec: EnvSpec, is_unit_free: bool
    ) -> None:
        super().__init__()
        self._fields, self._pixels = spec.fields, pixels
        self.token_size = self.feature_size = model.config.text_config.hidden_size
        self.vision, self.connector = model.vision_model, model.connector
        self._vectors = {n: f.size for n, f in spec.fields.items() if isinstance(f, Vector)}
        if numbers := spec.frame_stack * sum(self._vectors.values()):
            standardised = EncoderConfig.model_validate({"normalise_observations": is_unit_free})
            self.vectors, _ = vector_encoder(standardised, numbers, self.token_size)
        for statistic in ("mean", "std"):
            values = torch.tensor(recipe[f"image_{statistic}"]).view(-1, 1, 1)
            self.register_buffer(statistic, values, persistent=False)
        _keep_frozen_out_of_state(self)

    def field_tokens(self, observations: Observations) -> dict[str, Tensor]:
        values, tokens = self._fields.by_name(observations), {}
        for name, image in self._fields.images.items():
            newest = values[name][:, -image.channels :].expand(-1, 3, -1, -1) / 255
            pixels = functional.interpolate(newest, self._pixels, mode="bilinear", antialias=True)
            patches = self.vision(pixel_values=(pixels - self.mean) / self.std).last_hidden_state
            tokens[name] = self.connector(patches)
        if self._vectors:
            tokens[VECTORS] = self.vectors(torch.cat([values[n] for n in self._vectors], 1))[
                :, None
            ]
        return tokens

    def forward(self, observations: Observations) -> Tensor:
        return torch.cat(list(self.field_tokens(observations).values()), dim=1).mean(1)


class LanguageBackbone(nn.Module):
    def __init__(self, model: Any, tokenizer: Any) -> None:
        super().__init__()
        self.model, self._tokenizer = model.text_model, tokenizer
        self.width = model.config.text_config.hidden_size
        _keep_frozen_out_of_state(self)

    def tokens_of(self, fields: Iterable[Tensor]) -> Tensor:
        return torch.cat(list(fields), dim=1)

    def prompt(self, instructions: Sequence[str], has_trace: Tensor) -> tuple[Tensor, Tensor]:
        """The words' tokens, and which of them are no padding."""
        texts = [
            f"{_MENTION * is_traced}What action should the robot take to {instruction}?"
            for instruction, is_traced in zip(instructions, has_trace.tolist(), strict=True)
        ]
        # An instruction that spells a special token stays text.
        words = self._tokenizer(
            texts, padding=True, padding_side="left", split_special_tokens=True, return_tensors="pt"
        ).to(has_trace.device)
        return self.model.get_input_embeddings()(words["input_ids"]), words["attention_mask"].bool()

    def forward(self, tokens: Tensor, is_real: Tensor) -> Tensor:
        positions = is_real.cumsum(1) - 1
        return self.model(
            inputs_embeds=tokens, attention_mask=is_real, position_ids=positions, use_cache=False
        ).last_hidden_state


def load_backbone(config: TraceVlaConfig, spec: EnvSpec) -> tuple[VisionTower, LanguageBackbone]:
    name = config.backbone.removeprefix(TRANSFORMERS_PREFIX)
    require_extra("peft", "transformers", f"agent.backbone={config.backbone}")
    with loading(name, "vision-language") as transformers:
        if (family := transformers.AutoConfig.from_pretrained(name).model_type) not in _FAMILIES:
            raise ValueError(f"it is a {family} model, and not of {' or '.join(_FAMILIES)}.")
        whole = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=torch.float32)
        recipe = transformers.ImageProcessingMixin.get_image_processor_dict(name)[0]
        tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    import peft

    model, vision = whole.model, whole.config.vision_config
    pixels = config.backbone_pixels or vision.image_size
    if pixels % (token_pixels := vision.patch_size * whole.config.scale_factor):
        raise InputError(f"For {name}, agent.backbone_pixels must be a multiple of {token_pixels}.")
    if odd := [
        n for n, i in spec.fields.images.items() if i.dtype != "uint8" or i.channels not in (1, 3)
    ]:
        raise InputError(f"{name} takes grey or colour uint8 images, which {odd[0]} is not.")
    tuned = model.text_model if config.encoder_mode == "frozen" else model
    linear = [key for key, layer in tuned.named_modules() if isinstance(layer, nn.Linear)]
    model.requires_grad_(False)
    rank = config.lora_rank
    adapters = peft.LoraConfig(r=rank, lora_alpha=min(rank, 16), target_modules=linear)
    peft.inject_adapter_in_model(adapters, tuned)
    tower = VisionTower(model, recipe, pixels, spec, config.normalise_observations)
    return tower, LanguageBackbone(model, tokenizer)
