"""IMPALA's residual encoder (Espeholt et al., 2018), without its last linear layer."""

from torch import Tensor, nn

from paceline_learner.networks.layers import xavier

_WIDTHS = (16, 32, 32)


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__()
        for _ in range(2):
            self.extend([nn.ReLU(), nn.Conv2d(width, width, 3, padding=1)])

    def forward(self, maps: Tensor) -> Tensor:
        return maps + super().forward(maps)


class Impala(nn.Sequential):
    def __init__(self, shape: tuple[int, int, int], width_scale: int = 1) -> None:
        super().__init__()
        channels = shape[0]
        for width in (width_scale * base for base in _WIDTHS):
            self.extend([nn.Conv2d(channels, width, 3, padding=1), nn.MaxPool2d(3, 2, padding=1)])
            self.extend([_Residual(width), _Residual(width)])
            channels = width
        self.append(nn.ReLU())


class WideImpala(Impala):
    """BBF's: four times as wide, and Xavier-initialised."""

    def __init__(self, shape: tuple[int, int, int]) -> None:
        super().__init__(shape, width_scale=4)
        xavier(self)
