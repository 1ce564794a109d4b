"""Gathers the parts of a report that go into a paper, and makes their files."""

from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib import font_manager

from paceline.reports import citations, latex
from paceline.reports.figures.catalogue import draw_figures
from paceline.reports.figures.sheet import FONTS, PrintFigure
from paceline.reports.findings import Findings
from paceline.reports.methods_paragraph import Paragraph, methods_paragraph
from paceline.reports.phrases import short_count
from paceline.reports.preview import preview
from paceline.reports.print_tables.encoders import encoder_tables
from paceline.reports.print_tables.gains import gain_tables
from paceline.reports.print_tables.hyperparameters import hyperparameters
from paceline.reports.print_tables.layout import PrintTable
from paceline.reports.print_tables.results import results_tables
from paceline.reports.print_tables.shares import share_tables
from paceline.reports.style import Style


@dataclass(frozen=True)
class ForPrint:
    figures: dict[str, PrintFigure]
    tables: dict[str, PrintTable]
    methods: Paragraph
    style: Style

    @classmethod
    def of(cls, findings: Findings, earlier: dict[int, Findings], credited: str) -> "ForPrint":
        """Makes the parts.

        Args:
            findings: The findings at each run's last mark.
            earlier: The findings at each mark of `--at`.
            credited: The text of the tables that credit other people's scores.
        """
        at = {f"-at-{short_count(mark).replace(',', '')}": then for mark, then in earlier.items()}
        tables: dict[str, PrintTable] = {}
        for suffix, then in ({"": findings} | at).items():
            tables |= results_tables(then, f"results{suffix}")
            tables |= gain_tables(then, f"gain{suffix}")
        tables |= [*share_tables(findings), *encoder_tables(findings)]
        if (settings := hyperparameters(findings)).rows:
            tables["hyperparameters"] = settings
        methods = methods_paragraph(findings, credited)
        return cls(draw_figures(findings), tables, methods, findings.style)

    def files(self) -> dict[str, bytes]:
        """Returns the files by their paths. The tables are written with the report's others."""
        figures, keys = [*self.figures.values()], self.methods.keys
        texts = {
            "methods.tex": self.methods.latex(),
            "references.bib": citations.bibliography(keys),
            "preview.tex": preview(self.style, figures, [*self.tables], cites=bool(keys)),
            **{f"figures/{figure.name}.csv": figure.data.csv() for figure in figures},
        }
        files = {name: text.encode(errors="replace") for name, text in texts.items()}
        return files | {f"figures/{figure.name}.pdf": figure.pdf for figure in figures}


def unprintable_names(findings: Findings) -> Iterator[str]:
    """Yields a warning for each name with a character that LaTeX or the figures' font lacks."""
    style = findings.style
    font = font_manager.get_font(font_manager.findfont(FONTS[style.file.font][-1])).get_charmap()
    names = [(style.name(group.label), style.task_name(group.task)) for group in findings.groups]
    for name in dict.fromkeys(name for pair in names for name in pair):
        if lacking := latex.unprintable(name) or [c for c in name if ord(c) not in font]:
            yield f"{lacking[0]!r} in {name!r} cannot be printed. Give another name with --style."
