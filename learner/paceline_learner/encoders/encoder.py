"""The encoder of a whole observation: one network for each field, and their features joined."""

import copy
import inspect
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.nn import functional

from paceline_base.errors import InputError
from paceline_learner.device_batch import DeviceBatch, Observations, SequenceBatch, map_fields
from paceline_learner.encoders.config import (
    ENCODERS,
    TRANSFORMERS_PREFIX,
    EncoderConfig,
    covering_side,
)
from paceline_learner.encoders.convolutions import ByteEncoder
from paceline_learner.encoders.input_statistics import RunningRange, UnitFreeNormaliser
from paceline_learner.encoders.non_visual import text_encoder, vector_encoder
from paceline_learner.encoders.pretrained import PretrainedVision
from paceline_learner.networks.layers import orthogonal, trunk
from paceline_replay.fields import Image, Text, Vector
from paceline_replay.spec import EnvSpec

VECTORS = ""  # In `field_tokens`, the name of the one token that all vectors share.


@dataclass(frozen=True)
class MapLayout:
    """How an encoder's feature maps lie in its flat output."""

    channels: int
    height: int = 1
    width: int = 1
    channels_last: bool = False

    def maps(self, features: Tensor) -> Tensor:
        """(B, C, H, W)."""
        if self.channels_last:
            return features.unflatten(1, (self.height, self.width, -1)).permute(0, 3, 1, 2)
        return features.unflatten(1, (-1, self.height, self.width))

    def features(self, maps: Tensor) -> Tensor:
        return (maps.permute(0, 2, 3, 1) if self.channels_last else maps).flatten(1)


class Encoder(nn.Module):
    """Maps a batch of observations to (B, `feature_size`)."""

    token_size: int

    def __init__(self) -> None:
        super().__init__()
        self._frozen: list[nn.Module] = []

    def field_tokens(self, observations: Observations) -> dict[str, Tensor]:
        """Returns a transformer's input, (B, N, `token_size`) for each field. N is 1, or the number
        of an image's patches."""
        raise NotImplementedError

    def start_statistics(self, observations: Observations) -> None:
        """Gives `agent.normalise_observations` its first statistics, unless it has some."""

    def map_layout(self) -> MapLayout:
        """Features that are not those of one image's convolutions count as maps of one pixel."""
        return MapLayout(self.feature_size)

    def _end_with(self, features: int, trunk_size: int | None) -> None:
        self.trunk = orthogonal(trunk(features, trunk_size)) if trunk_size else nn.Identity()
        self.feature_size = trunk_size or features

    def freeze(self) -> None:
        """Stops training the encoder. If it has pretrained vision models they alone are frozen,
        since what follows them is untrained."""
        pretrained = [part for part in self.modules() if getattr(part, "is_pretrained", False)]
        self._frozen = [part.requires_grad_(False) for part in pretrained or self.children()]

    def train(self, mode: bool = True) -> Self:
        """Frozen parts keep their batch statistics too."""
        super().train(mode)
        for part in self._frozen:
            part.eval()
        return self


def _pooled(features: Tensor) -> Tensor:
    return features.mean(1) if features.dim() == 3 else features


def _as_tokens(features: Tensor) -> Tensor:
    return features if features.dim() == 3 else features[:, None]


class ImageEncoder(Encoder):
    bf16 = False

    def __init__(
        self, config: EncoderConfig, image: Image, frame_stack: int, trunk_size: int | None
    ) -> None:
        super().__init__()
        self._image = image
        self._shape = (frame_stack * image.channels, image.height, image.width)
        self.range = (
            RunningRange(image.channels, frame_stack) if config.normalise_observations else None
        )
        self._crop_pixels = crop = config.crop_pixels
        shape = (self._shape[0], image.height - 2 * crop, image.width - 2 * crop)
        self._padding = [covering_side(config.encoder, side) - side for side in shape[1:]]
        self.layers = _image_network(config, shape, image.channels)
        self._end_with(self._trial_features(config.encoder, shape), trunk_size)
        self.token_size = self.feature_size
        if getattr(self.layers, "starts_orthogonal", False):
            orthogonal(self)
        if config.encoder in ENCODERS:  # A user's network may `view` its maps, which this breaks.
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def _trial_features(self, name: str, shape: tuple[int, int, int]) -> int:
        try:
            with torch.no_grad():
                self.layers.eval()
                return self._encode(torch.zeros(2, *self._shape)).shape[-1]
        except (RuntimeError, ValueError, AttributeError, TypeError, IndexError) as error:
            raise InputError(
                f"agent.encoder={name} does not turn images of shape {shape} into a tensor of "
                f"features: {error}. Change env.size or env.keep_aspect, or use another encoder."
            ) from error
        finally:
            self.layers.train()

    def map_layout(self) -> MapLayout:
        shapes: list[torch.Size] = []
        images = next(self.parameters(), torch.empty(0)).new_zeros(2, *self._shape).float()
        is_bytes, was_training = isinstance(self.layers, ByteEncoder), self.training
        with (
            torch.no_grad(),
            self.layers.register_forward_hook(lambda *io: shapes.append(io[2].shape)),
        ):
            self.eval()
            self.layers(self._padded(self._cropped(images))) if is_bytes else self._encode(images)
        self.train(was_training)
        if len(shapes[0]) != 4 or not isinstance(self.trunk, nn.Identity):
            return super().map_layout()
        return MapLayout(*shapes[0][1:4], channels_last=is_bytes)

    def start_statistics(self, observations: Observations) -> None:
        if self.range is not None:
            self.range.start(self._cropped(observations))

    def forward(self, images: Tensor) -> Tensor:
        return _pooled(self.features(images))

    def field_tokens(self, observations: Observations) -> dict[str, Tensor]:
        return {"image": _as_tokens(self.features(observations))}

    def features(self, images: Tensor, language: Tensor | None = None) -> Tensor:
        """(B, features), or (B, patches, features) from a network that `gives_patches`."""
        if not self.bf16:
            return self.trunk(self._encode(images, language))
        with torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False):
            maps = self._encode(images, language)
        return self.trunk(maps.float())

    def _encode(self, images: Tensor, language: Tensor | None = None) -> Tensor:
        images = self._cropped(images)
        if isinstance(self.layers, ByteEncoder):
            return self.layers.encode_padded(self._from_0_to_255(images), *self._padding)
        pixels = self.from_0_to_1(images)
        if getattr(self.layers, "takes_language", False):
            return self.layers(pixels, language)
        is_ours = type(self.layers).__module__.startswith("paceline_learner.")
        output = self.layers(pixels if is_ours else pixels.contiguous())
        return output if getattr(self.layers, "gives_patches", False) else output.flatten(1)

    def _cropped(self, images: Tensor) -> Tensor:
        crop = self._crop_pixels
        return images[:, :, crop:-crop, crop:-crop] if crop else images

    def _padded(self, images: Tensor) -> Tensor:
        """Adds black at the right and the bottom, which strided layers would otherwise skip."""
        rows, columns = self._padding
        return functional.pad(images, (0, columns, 0, rows)) if rows or columns else images

    def _from_0_to_255(self, images: Tensor) -> Tensor:
        if self.range is not None:
            return self.range(images)
        return images if self._image.dtype == "uint8" else 255 * self.from_0_to_1(images)

    def from_0_to_1(self, images: Tensor) -> Tensor:
        """Scales images over their running range, or else between the bounds of their field.
        Without those it scales as x / (1 + |x|) does."""
        if self.range is not None:
            return self.range(images) / 255
        low, high = self._image.low, self._image.high
        if low is None:
            return (images / (1 + images.abs()) + 1) / 2
        above = (images.float() - low).clamp(min=0) if self._image.dtype != "uint8" else images
        return above / (1 + above if high is None else high - low)


def _image_network(config: EncoderConfig, shape: tuple[int, int, int], channels: int) -> nn.Module:
    name, options = config.encoder, copy.deepcopy(config.encoder_kwargs)  # It may change them.
    kind: Any = PretrainedVision
    arguments: tuple[Any, ...] = (
        name.removeprefix(TRANSFORMERS_PREFIX),
        channels,
        config.patch_tokens,
    )
    if not name.startswith(TRANSFORMERS_PREFIX):
        kind = ENCODERS.load(name)
        if getattr(kind, "takes_language", False):
            options = options | {"language_size": config.field_size}
        if getattr(kind, "takes_frames", False):
            options = options | {"frame_channels": channels}
        # It may take the shape whole, or as three numbers.
        needed = [
            parameter
            for parameter in inspect.signature(kind).parameters.values()
            if parameter.default is parameter.empty
            and parameter.name not in options
            and parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        ]
        arguments = shape if len(needed) == len(shape) else (shape,)
    try:
        inspect.signature(kind).bind(*arguments, **options)
    except TypeError as error:
        raise InputError(
            f"agent.encoder={name} cannot be built from an image's (channels, height, width) and "
            f"agent.encoder_kwargs={options}: {error}."
        ) from None
    return kind(*arguments, **options)


class FieldsEncoder(Encoder):
    """An encoder of several fields. It makes `field_size` features of each image, of each text, and
    of all vectors together."""

    def __init__(self, config: EncoderConfig, spec: EnvSpec) -> None:
        super().__init__()
        fields, size = spec.fields, config.field_size
        self._names = list(fields)
        vectors = {name: f.size for name, f in fields.items() if isinstance(f, Vector)}
        texts = [name for name, field in fields.items() if isinstance(field, Text)]
        self._images, self._texts, self._vectors = list(fields.images), texts, list(vectors)
        self.token_size = size
        self.parts = nn.ModuleList(
            ImageEncoder(config, image, spec.frame_stack, size) for image in fields.images.values()
        )
        self.parts.extend(text_encoder(config.text_encoder, size) for _ in texts)
        features = size * len(self.parts)
        if vectors:
            inputs = spec.frame_stack * sum(vectors.values())
            layers, outputs = vector_encoder(config, inputs, size)
            self.parts.append(layers)
            features += outputs
        self._end_with(features, config.encoder_trunk)

    def _parts_and_inputs(
        self, observations: Observations
    ) -> tuple[dict[str, Any], dict[str, Tensor]]:
        values = observations if isinstance(observations, dict) else {self._names[0]: observations}
        if self._vectors:
            values = values | {VECTORS: torch.cat([values[name] for name in self._vectors], 1)}
        return dict(zip([*self._images, *self._texts, VECTORS], self.parts, strict=False)), values

    def start_statistics(self, observations: Observations) -> None:
        parts, values = self._parts_and_inputs(observations)
        for name in self._images:
            parts[name].start_statistics(values[name])
        for layer in parts.get(VECTORS, ()):
            if isinstance(layer, UnitFreeNormaliser):
                layer.start(values[VECTORS])

    def _features(self, observations: Observations) -> dict[str, Tensor]:
        parts, values = self._parts_and_inputs(observations)
        texts = {name: parts[name](values[name]) for name in self._texts}
        language = next(iter(texts.values()), None)
        features = {name: parts[name].features(values[name], language) for name in self._images}
        features |= texts
        if self._vectors:
            features[VECTORS] = parts[VECTORS](values[VECTORS])
        return features

    def forward(self, observations: Observations) -> Tensor:
        return self.trunk(torch.cat(list(map(_pooled, self._features(observations).values())), 1))

    def field_tokens(self, observations: Observations) -> dict[str, Tensor]:
        return {name: _as_tokens(part) for name, part in self._features(observations).items()}


def make_encoder(config: EncoderConfig, spec: EnvSpec) -> Encoder:
    encoder: Encoder
    if len(spec.fields) == 1 and spec.fields.images:
        image = spec.fields.images["image"]
        encoder = ImageEncoder(config, image, spec.frame_stack, config.encoder_trunk)
    else:
        encoder = FieldsEncoder(config, spec)
    if config.encoder_mode == "frozen":
        encoder.freeze()
    return encoder.train()


def start_input_statistics(module: nn.Module, batch: DeviceBatch) -> None:
    """Starts the statistics of every encoder in a module, before a run's first update.

    Without them an encoder sees nothing, and a target or a frozen one learns none by itself.
    """
    if not isinstance(module, Encoder):
        for child in module.children():
            start_input_statistics(child, batch)
    elif isinstance(batch, SequenceBatch):
        module.start_statistics(map_fields(lambda each: each.flatten(0, 1), batch.observations))
    else:
        module.start_statistics(next(iter(batch.states.values())))
