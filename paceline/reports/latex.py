"""Writes text and tables as LaTeX that needs only `booktabs` and `graphicx`."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_SIGNS = {sign: f"\\{sign}" for sign in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # After a row's end, this and a star would be read as its arguments.
    "*": "{*}",
    "±": r"$\pm$",
    "×": r"$\times$",
}
_KNOWN_TO_LATEX = "ßæÆøØœŒłŁ°µ\u2013\u2014\u2018\u2019\u201c\u201d…"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030c\u0327",
        "`'^~=u.\"rvc",
        strict=True,
    )
)
_GREEK = re.compile(r"GREEK (SMALL|CAPITAL) LETTER (\w+)")
_CAPITALS_WITH_COMMANDS = "ΓΔΘΛΞΠΣΥΦΨΩ"  # The other Greek capitals look Latin, and LaTeX has none.
_PAGE_LINES = 52
_RULE_LINES = 3  # The room that a tabular's rules take.
_CAPTION_CHARACTERS = {"table": 48, "table*": 100}  # In one line.
_SHRUNK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"


def _character(character: str) -> str | None:
    """Returns a character as pdfLaTeX sets it with no further package, or None if it cannot."""
    if character in _SIGNS or character in _KNOWN_TO_LATEX or " " <= character <= "~":
        return _SIGNS.get(character, character)
    letter, *accents = list(unicodedata.normalize("NFD", character))
    if letter.isascii() and letter.isalpha() and len(accents) == 1 and accents[0] in _ACCENTS:
        return f"\\{_ACCENTS[accents[0]]}{{{letter}}}"
    if greek := _GREEK.fullmatch(unicodedata.name(character, "")):
        name, is_small = greek[2].lower().replace("lamda", "lambda"), greek[1] == "SMALL"
        is_classical = "\u0391" <= character <= "\u03c9" and name != "omicron"
        if is_classical and (is_small or character in _CAPITALS_WITH_COMMANDS):
            return f"$\\{name if is_small else name.capitalize()}$"
    return None


def unprintable(text: str) -> list[str]:
    """Returns the characters that `escape` has to replace with their numbers."""
    return [c for c in dict.fromkeys(_tidy(text)) if _character(c) is None]


def _tidy(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def escape(text: str) -> str:
    """Returns LaTeX that prints this text as it is, and runs none of it."""
    escaped = "".join(_character(c) or f"(U+{ord(c):04X})" for c in _tidy(text))
    return re.sub(r"([-',])(?=\1)", r"\1{}", escaped)  # A pair would become another sign.


def row(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


class Tabular(NamedTuple):
    """Finished lines of a table, and the alignment of their columns."""

    alignment: str
    head: Sequence[str]
    body: Sequence[str]

    @property
    def head_lines(self) -> int:
        """The room that its titles and rules take. A title may have several lines."""
        most = (max(cell.count(r"\\") for cell in line.split(" & ")) for line in self.head)
        return _RULE_LINES + sum(most) + 1

    def latex(self) -> str:
        """Returns a `tabular` with the rules of `booktabs`."""
        lines = [rf"\begin{{tabular}}{{{self.alignment}}}", r"\toprule", *self.head, r"\midrule"]
        return "\n".join([*lines, *self.body, r"\bottomrule", r"\end{tabular}"])


def _by_float(tabulars: Sequence[Tabular], most_lines: int) -> Iterator[list[Tabular]]:
    """Cuts long tabulars and stacks short ones, so that each float fits a page."""
    stacked: list[Tabular] = []
    for whole in tabulars:
        parts = -(-len(whole.body) // max(most_lines - whole.head_lines, 1))
        length = -(-len(whole.body) // parts)
        for start in range(0, len(whole.body), length):
            part = whole._replace(body=whole.body[start : start + length])
            lines = sum(len(own.body) + own.head_lines for own in [*stacked, part])
            if stacked and lines > most_lines:
                yield stacked
                stacked = []
            stacked.append(part)
    yield stacked


def floating_table(name: str, caption: str, tabulars: Sequence[Tabular], is_wide: bool) -> str:
    """Returns a table that a paper can `\\input`, labelled `tab:NAME`.

    One that is too wide for its place shrinks, and one that is too long goes on in further floats.
    """
    kind, floats = "table*" if is_wide else "table", list[str]()
    for stacked in _by_float(tabulars, _PAGE_LINES - len(caption) // _CAPTION_CHARACTERS[kind]):
        title = rf"\caption{{{escape(caption)}}}\label{{tab:{name}}}"
        if floats:
            title = rf"\caption{{Table~\ref{{tab:{name}}}, continued.}}"
        lines = [rf"\begin{{{kind}}}[tp]", r"\centering", title, r"\small"]
        lines += [r"\setlength{\tabcolsep}{4pt}"]
        for part in stacked:
            lines += [r"\par\medskip", _SHRUNK_TO_FIT, part.latex() + "}"]
        floats.append("\n".join([*lines, rf"\end{{{kind}}}"]) + "\n")
    return "\n".join(floats)
