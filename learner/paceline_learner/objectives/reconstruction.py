"""What objectives that reconstruct pixels share. Their losses are summed within a state."""

from typing import Any

from torch import Tensor, nn

from paceline_learner.encoders.config import CROPPED_SUFFIX, ENCODER_LAYERS
from paceline_learner.objectives.base import ObjectiveContext


def mirrored_decoder(inputs: int, context: ObjectiveContext) -> nn.Sequential:
    """The encoder's strides and widths in reverse; for a residual or outside one, `small`'s."""
    channels, height, width = context.spec.observation_shape
    layers: list[nn.Module] = []
    encoder = context.agent.encoder.removesuffix(CROPPED_SUFFIX)
    for outputs, kernel, stride in ENCODER_LAYERS.get(encoder, ENCODER_LAYERS["small"]):
        dropped = ((height - kernel) % stride, (width - kernel) % stride)
        layers[:0] = [nn.ReLU(), nn.ConvTranspose2d(outputs, channels, kernel, stride, 0, dropped)]
        channels, height, width = (
            outputs,
            (height - kernel) // stride + 1,
            (width - kernel) // stride + 1,
        )
    start = nn.Linear(inputs, channels * height * width), nn.Unflatten(1, (channels, height, width))
    return nn.Sequential(*start, *layers)


def gaussian_kl(mean: Tensor, std: Tensor, prior_mean: Tensor, prior_std: Tensor) -> Tensor:
    ratio, distance = std / prior_std, (mean - prior_mean) / prior_std
    return ((ratio.square() + distance.square() - 1) / 2 - ratio.log()).sum(-1)


def pixel_errors(decoded: Tensor, images: Tensor, encoder: Any) -> Tensor:
    """Returns each image's summed squared error, on the scale from 0 to 1 that the encoder sees."""
    return (decoded - encoder.from_0_to_1(images)).square().sum((1, 2, 3))
