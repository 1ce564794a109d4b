"""A two-column LaTeX document that holds all of a report's parts for print, to copy them from."""

from paceline.reports import latex
from paceline.reports.figures.sheet import PrintFigure
from paceline.reports.style import Style

_PAPER_INCHES = 8.5
_LEAST_GAP_INCHES = 0.1
_MOST_FLOATS_OF_A_TABLE = 60


def _floating_figure(figure: PrintFigure) -> str:
    kind = "figure*" if figure.width == "page" else "figure"
    lines = [
        rf"\begin{{{kind}}}[tp]",
        rf"\includegraphics[width=\linewidth]{{{{figures/{figure.name}}}.pdf}}",
        rf"\caption{{{latex.escape(figure.caption)}}}\label{{fig:{figure.name}}}",
        rf"\end{{{kind}}}",
    ]
    return "\n".join(lines)


def preview(style: Style, figures: list[PrintFigure], tables: list[str], cites: bool) -> str:
    """Returns the document. Its columns have the style's widths, so figures are at their size."""
    page, column = style.inches("page"), style.inches("column")
    floats = [rf"\input{{tables/{name}}}" for name in tables] + [*map(_floating_figure, figures)]
    lines = [
        "% `paceline report` writes this file anew each time. Copy from it, and do not edit it.",
        r"\documentclass[twocolumn]{article}",
        r"\usepackage{booktabs,graphicx}",
        rf"\usepackage[paperwidth={max(_PAPER_INCHES, page + 1)}in,paperheight=11in,"
        rf"textwidth={page}in,textheight=9.2in,"
        rf"columnsep={max(page - 2 * column, _LEAST_GAP_INCHES):.3f}in]{{geometry}}",
        # All floats wait for pages of their own, which takes more room and patience than LaTeX has.
        rf"\extrafloats{{{(waiting := len(figures) + _MOST_FLOATS_OF_A_TABLE * len(tables))}}}",
        rf"\maxdeadcycles={100 + 2 * waiting}",
        r"\begin{document}",
        r"\section*{Experiments}",
        r"\input{methods}",
        *([r"\bibliographystyle{plain}", r"\bibliography{references}"] if cites else []),
        *floats,
        r"\end{document}",
    ]
    return "\n".join(lines) + "\n"
