"""The encoders' names and settings. It imports no torch."""

from typing import Any, Literal

from pydantic import Field, field_validator

from paceline_base.registry import Entry, Registry
from paceline_base.section import Section

# An encoder with this suffix takes images unpadded, as published, and may miss their last pixels.
CROPPED_SUFFIX = "-cropped"
_PLAIN_ENCODERS = {
    "drqv2": Entry("paceline_learner.encoders.convolutions:DrQV2Convolutions"),
    "drq": Entry("paceline_learner.encoders.convolutions:DrQConvolutions"),
    "curl": Entry("paceline_learner.encoders.convolutions:CurlConvolutions"),
    "mrq": Entry("paceline_learner.encoders.convolutions:MrqConvolutions"),
    "small": Entry("paceline_learner.encoders.convolutions:SmallConvolutions"),
    "der": Entry("paceline_learner.encoders.convolutions:DataEfficientConvolutions"),
    "nature": Entry("paceline_learner.encoders.convolutions:NatureConvolutions"),
}
ENCODERS = Registry(
    "encoder",
    "torch.nn:Module",
    {
        **_PLAIN_ENCODERS,
        **{name + CROPPED_SUFFIX: entry for name, entry in _PLAIN_ENCODERS.items()},
        "nature-padded": Entry("paceline_learner.encoders.convolutions:PaddedNatureConvolutions"),
        "tiny": Entry("paceline_learner.encoders.tiny:TinyConvolutions"),
        "squint": Entry("paceline_learner.encoders.convolutions:SquintConvolutions"),
        "simtpr": Entry("paceline_learner.encoders.simtpr:SimTprResNet"),
        "impala": Entry("paceline_learner.encoders.impala:Impala"),
        "impala-x4": Entry("paceline_learner.encoders.impala:WideImpala"),
        "btr": Entry("paceline_learner.encoders.impala:SpectralImpala"),
        "btr-small": Entry("paceline_learner.encoders.impala:SmallSpectralImpala"),
        "resnet18": Entry("paceline_learner.encoders.resnet18:ResNet18", near_names="resnet"),
        "resnet-film": Entry("paceline_learner.encoders.resnet_film:ResNetFilm"),
    },
)
TRANSFORMERS_PREFIX = "transformers:"

# (channels, kernel, stride) of each convolution. SimTPR's are its shortcuts. Only the second of
# `tiny` is padded.
ENCODER_LAYERS: dict[str, tuple[tuple[int, int, int], ...]] = {
    **dict.fromkeys(("drqv2", "drq", "curl"), ((32, 3, 2), (32, 3, 1), (32, 3, 1), (32, 3, 1))),
    "mrq": ((32, 3, 2), (32, 3, 2), (32, 3, 2), (32, 3, 1)),
    "small": ((16, 4, 2), (32, 3, 2), (32, 3, 2)),
    "tiny": ((32, 4, 4), (32, 3, 1)),
    "squint": ((32, 4, 2), (64, 4, 1)),
    "der": ((32, 5, 5), (64, 5, 5)),
    "nature": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
    "simtpr": ((32, 3, 3), (64, 2, 2), (64, 2, 2)),
}


def encoded_side(encoder: str, size: int) -> int:
    """The height and width of the last feature map; below 1 if the image is too small."""
    for _, kernel, stride in ENCODER_LAYERS[encoder]:
        size = (size - kernel) // stride + 1
    return size


def covering_side(encoder: str, side: int) -> int:
    """Returns the side to which an image is padded, so that the encoder reads its every pixel."""
    layers = ENCODER_LAYERS.get(encoder, ())
    for _, kernel, stride in layers:
        side = -(-(side - kernel) // stride) + 1
    for _, kernel, stride in reversed(layers):
        side = (side - 1) * stride + kernel
    return side


class EncoderConfig(Section):
    encoder: str = Field(
        "drqv2",
        description=f"`{'`, `'.join(ENCODERS)}`, `transformers:MODEL` or `module:Class`.",
    )
    encoder_kwargs: dict[str, Any] = Field(
        {}, description="Keyword arguments for the encoder's constructor."
    )
    encoder_trunk: int | None = Field(
        None, ge=2, le=16_384, description="Width of a trunk that ends the encoder. `null`: none."
    )
    encoder_mode: Literal["finetune", "frozen", "reset"] = Field(
        "finetune", description="`finetune`, `frozen`, or `reset`: fine-tune, and reset the heads."
    )
    patch_tokens: bool = Field(
        False, description="A `transformers:` encoder gives a token for each patch, not their mean."
    )
    text_encoder: str = Field(
        "bytes",
        pattern=r"^(bytes|transformers:.+)$",
        description="`bytes`, learned from scratch, or a frozen `transformers:MODEL`.",
    )
    vector_encoder: Literal["standardised", "mrq", "raw"] = Field(
        "standardised",
        description="Vectors pass one layer once `standardised`, the two layers of `mrq`, or none "
        "if `raw`.",
    )
    normalise_observations: bool = Field(
        False,
        description="Standardises all but `raw` vectors, and stretches each channel of an image "
        "over the values that it has had, so that their units do not matter. Presets turn it on "
        "for your own tasks.",
    )
    crop_pixels: int = Field(
        0,
        ge=0,
        le=64,
        description="Pixels that the encoder leaves out at each edge. With as many `shift_pixels`, "
        "that makes a random crop.",
    )
    field_size: int = Field(
        128,
        ge=2,
        le=16_384,
        description="Features of each image, of each text, and of all vectors.",
    )

    @field_validator("encoder")
    @classmethod
    def _canonical(cls, name: str) -> str:
        return name if name.startswith(TRANSFORMERS_PREFIX) else ENCODERS.canonical_name(name)
