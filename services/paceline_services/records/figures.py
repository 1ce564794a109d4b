"""Figures as bytes. It does not import matplotlib, which is slow to load."""

import io
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def to_png(figure: "Figure", dots_per_inch: int = 110) -> bytes:
    figure.savefig(image := io.BytesIO(), format="png", dpi=dots_per_inch)
    return image.getvalue()
