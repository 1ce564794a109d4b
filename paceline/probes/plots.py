"""A probe's two pictures, as PNG."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from paceline.reports.curves import Line, Panel, screen_figure
from paceline_services.records.figures import to_png


@dataclass(frozen=True)
class Geometry:
    """Says how one encoder lays out some held-out states, for the plots."""

    similarities: dict[int, float]  # The mean cosine, by steps apart.
    places: np.ndarray  # (N, 2): the first two principal components.
    steps: np.ndarray  # (N,) how far into its episode each is.


def draw_similarity(geometries: dict[str, Geometry]) -> bytes:
    lines = [
        Line(f"{name} encoder", *np.transpose([*geometry.similarities.items()]))
        for name, geometry in geometries.items()
    ]
    panel = Panel("", "agent steps apart", "mean cosine similarity", lines)
    return screen_figure([panel], panel_inches=(6.4, 3.8)).png()


def draw_embedding(geometries: dict[str, Geometry]) -> bytes:
    figure = Figure(figsize=(9, 4), layout="constrained")
    panels = figure.subplots(1, len(geometries))
    for axes, (name, geometry) in zip(panels, geometries.items(), strict=True):
        points = axes.scatter(*geometry.places.T, c=geometry.steps, s=5)
        axes.set(title=f"{name} encoder", xlabel="first component", ylabel="second component")
    figure.colorbar(points, ax=panels, label="agent step in its episode")
    return to_png(figure)
