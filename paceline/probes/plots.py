"""A probe's two pictures, as PNG."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from paceline.reports.curves import Line, Panel, screen_figure
from paceline_services.records.figures import to_png


@dataclass(frozen=True)
class Sample:
    """What one encoder makes of some held-out states, for the plots."""

    similarities: dict[int, float]  # The mean cosine, by steps apart.
    places: np.ndarray  # (N, 2): the first two principal components.
    steps: np.ndarray  # (N,) how far into its episode each is.


def draw_similarity(samples: dict[str, Sample]) -> bytes:
    lines = [
        Line(f"{name} encoder", *np.transpose([*sample.similarities.items()]))
        for name, sample in samples.items()
    ]
    panel = Panel("", "agent steps apart", "mean cosine similarity", lines)
    return screen_figure([panel], panel_inches=(6.4, 3.8)).png()


def draw_embedding(samples: dict[str, Sample]) -> bytes:
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, len(samples))
    for axes, (name, sample) in zip(panels, samples.items(), strict=True):
        points = axes.scatter(*sample.places.T, c=sample.steps, s=5)
        axes.set(title=f"{name} encoder", xlabel="first component", ylabel="second component")
    figure.colorbar(points, ax=panels, label="agent step in its episode")
    return to_png(figure)
