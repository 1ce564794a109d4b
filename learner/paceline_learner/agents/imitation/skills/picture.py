"""Draws the skills that PRISE found."""

import io

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

_MOST_SKILLS = 30


def draw_skills(codes: np.ndarray, starts: np.ndarray) -> bytes:
    """A PNG, from a `SkillTable`'s arrays of those names."""
    lengths, uses = (codes >= 0).sum(1), starts.sum(1)
    steps = lengths * uses
    shown = np.argsort(-steps, stable=True)[: min(np.count_nonzero(steps), _MOST_SKILLS)]
    shown = shown[np.argsort(starts[shown] @ np.arange(starts.shape[1]) / uses[shown], stable=True)]
    figure = Figure((11, 5), layout="constrained")
    by_length, spelled, placed = figure.subplots(1, 3)

    shares = np.bincount(lengths, steps)[1:] / steps.sum()
    by_length.bar(np.arange(1, len(shares) + 1), 100 * shares)
    by_length.set(xlabel="steps in a skill", ylabel="% of the demonstrations' steps")
    by_length.set_title(
        f"{np.count_nonzero(uses)} skills, {steps.sum() / uses.sum():.1f} steps on average"
    )

    longest, colours = lengths[shown].max(), colormaps["tab20"]
    spelled.imshow(
        np.where((codes >= 0)[..., None], colours(codes % colours.N), 1)[shown, :longest],
        aspect="auto",
        extent=(0.5, longest + 0.5, len(shown) - 0.5, -0.5),
    )
    spelled.set(title="The most used: a colour for each code", xlabel="step", ylabel="token")

    extent = (0, 100, len(shown) - 0.5, -0.5)
    placed.imshow(starts[shown] / uses[shown, None], "Blues", aspect="auto", extent=extent)
    placed.set(title="Where each begins", xlabel="% of the episode")
    for axes in (spelled, placed):
        axes.set_yticks(range(len(shown)), shown, fontsize=7)
    for axes in (by_length, spelled):
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.savefig(file := io.BytesIO(), format="png", dpi=100)
    return file.getvalue()
