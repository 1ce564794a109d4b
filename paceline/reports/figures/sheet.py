"""What every figure for print shares: its size, its fonts, its legend and its files."""

import io
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib.style
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from paceline.reports.style import Style, Width, in_blocks
from paceline.reports.tables import Table
from paceline_services.records.figures import to_png

POINTS_PER_INCH = 72
MOST_HEIGHT_INCHES = 7.5  # A page then still has room for the caption.
FONTS = {"sans": ["DejaVu Sans"], "serif": ["STIXGeneral", "DejaVu Sans"]}  # matplotlib ships them.
MANY_METHODS = 15  # More lines than this cannot be told apart in one panel.
_MOST_LEGEND_INCHES = 3.5
_DOTS_PER_INCH = 170
_LEGEND_HANDLE_EMS = 4.6  # A legend's line, with the gaps on both sides.


@dataclass(frozen=True)
class PrintFigure:
    """A figure for print holds its files and its caption.

    Attributes:
        name: The stem of its files.
        caption: What it shows, in plain text.
        data: Every number that it draws.
        width: Whether it is made for one column of a paper or for the whole page.
        pdf: The figure as vectors.
        png: The figure as pixels, for the report's page.
    """

    name: str
    caption: str
    data: Table
    width: Width
    pdf: bytes
    png: bytes

    def files(self) -> dict[str, str | bytes]:
        stem = f"figures/{self.name}"
        return {
            f"{stem}.csv": self.data.csv(),
            f"{stem}.pdf": self.pdf,
            f"plots/{self.name}.png": self.png,
        }


@contextmanager
def printing(style: Style) -> Iterator[None]:
    """Sets matplotlib up for print, whatever the user's own `matplotlibrc` says."""
    points = style.file.font_points
    settings = {
        "font.family": FONTS[style.file.font],
        **dict.fromkeys(["font.size", "axes.titlesize", "figure.labelsize"], points),
        **dict.fromkeys(["xtick.labelsize", "ytick.labelsize"], points - 1),
        "pdf.fonttype": 42,  # TrueType, since publishers refuse Type 3 fonts.
        "text.parse_math": False,  # A user's name with dollar signs is no formula.
        **dict.fromkeys(["axes.spines.top", "axes.spines.right", "legend.frameon"], False),
        **dict.fromkeys(["axes.linewidth", "xtick.major.width", "ytick.major.width"], 0.6),
        **dict.fromkeys(["xtick.major.size", "ytick.major.size"], 2.5),
        **dict.fromkeys(["xtick.major.pad", "ytick.major.pad"], 2),
        "axes.grid": True,
        "axes.axisbelow": True,
        "grid.color": "0.9",
        "grid.linewidth": 0.4,
        "axes.titlepad": 3,
        "axes.labelpad": 2,
        "axes.formatter.useoffset": False,
        "lines.linewidth": 1.2,
        "lines.markersize": 3.5,
        "lines.markeredgewidth": 0,
        "legend.handlelength": 2.8,
        "legend.handletextpad": 0.5,
        "legend.columnspacing": 1.2,
        "legend.borderpad": 0,
        "legend.borderaxespad": 0.2,
        "legend.labelspacing": 0.3,
    }
    with matplotlib.style.context(["default", settings]):
        yield


def text_inches(text: str) -> float:
    """Returns the width of a text's longest line in the current font."""
    font = FontProperties()
    widths = (text_to_path.get_text_width_height_descent(x, font, False) for x in text.split("\n"))
    return max(width for width, _, _ in widths) / POINTS_PER_INCH


def wrapped(text: str, inches: float) -> str:
    """Breaks a text into lines that fit a width, at its spaces and signs where it has any."""
    rest, lines = " ".join(text.split()), []
    while (needed := text_inches(rest)) > inches and len(rest) > 1:
        end = max(1, int(len(rest) * inches / needed))
        end = max(rest.rfind(sign, end // 3, end) for sign in " +/,_-") + 1 or end
        lines.append(rest[:end].rstrip())
        rest = rest[end:]
    return "\n".join([*lines, rest])


class Sheet:
    """A figure of exactly a column's or a page's width, with one legend below its panels."""

    def __init__(self, style: Style, name: str, width: Width, legend: Sequence[str] = ()) -> None:
        self._style, self._name, self._labels = style, name, list(legend)
        self.width = style.file.widths.get(name, width)
        self.inches = style.inches(self.width)
        self.em_inches = style.file.font_points / POINTS_PER_INCH
        handle_inches = _LEGEND_HANDLE_EMS * self.em_inches
        self._names = [wrapped(style.name(label), self.inches - handle_inches) for label in legend]
        widest = max(map(text_inches, self._names), default=0) + handle_inches
        rows = math.ceil(len(legend) / max(1, int(self.inches / widest)))
        self._columns = math.ceil(len(legend) / max(rows, 1))
        lines = max((name.count("\n") + 1 for name in self._names), default=0)
        self.legend_inches = 1.4 * self.em_inches * rows * lines

    def figure(self, panels_inches: float) -> Figure:
        """Returns an empty figure that has this height for its panels, and room for its legend."""
        return Figure((self.inches, panels_inches + self.legend_inches), layout="constrained")

    def finish(
        self, figure: Figure, caption: str, data: Table, has_lines: bool = True
    ) -> PrintFigure:
        if self._labels:
            looks = map(self._style.look, self._labels)
            handles = [Line2D([], [], **look.line(has_lines)) for look in looks]
            legend = figure.legend(
                handles, ["x"] * len(handles), loc="outside lower center", ncols=self._columns
            )
            for text, name in zip(legend.get_texts(), self._names, strict=True):
                text.set_text(name)  # `legend` itself would drop a name that starts with "_".
        # With no date in it, the same runs give the same bytes.
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
        figure.set_layout_engine("none")  # Laying out takes longer than drawing.
        png = to_png(figure, _DOTS_PER_INCH)
        return PrintFigure(self._name, caption, data, self.width, pdf.getvalue(), png)


def legend_blocks(style: Style, name: str, width: Width, labels: list[str]) -> list[list[str]]:
    """Splits a figure's methods into blocks whose lines can be told apart, and whose legend leaves
    room for the panels."""
    for most in range(MANY_METHODS, 1, -1):
        blocks = in_blocks(labels, most)
        if all(
            Sheet(style, name, width, own).legend_inches <= _MOST_LEGEND_INCHES for own in blocks
        ):
            return blocks
    return in_blocks(labels, 1)


def part_name(name: str, part: int) -> str:
    return name if part == 1 else f"{name}-part-{part}"


def numbered(name: str, number: int) -> str:
    """Returns the name of the first of a kind as it is, and those of later ones with a number."""
    return name if number == 1 else f"{name}-{number}"
