"""The same text and tables as HTML, LaTeX and Markdown. Users' labels stay text in each."""

import base64
import html
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple

_ROWS_ON_A_PAGE, _LETTERS_ON_A_LINE = 35, 85
NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"
"""HTML classes under which a notebook leaves dollar signs alone."""


class Cells(NamedTuple):
    """A table of finished text."""

    title: str
    headings: list[str]
    rows: list[list[str]]
    is_number: list[bool]
    """For each column."""
    note: str


class Markup(ABC):
    suffix: ClassVar[str]

    @abstractmethod
    def text(self, text: str) -> str: ...

    @abstractmethod
    def heading(self, text: str) -> str: ...

    def paragraph(self, text: str) -> str:
        return self.text(text)

    @abstractmethod
    def table(self, cells: Cells, number: int | None = None) -> str: ...

    @abstractmethod
    def figure(self, png: Path, caption: str, number: int) -> str:
        """A PDF of the same name lies beside the PNG, and both beside the document."""

    def document(self, parts: Sequence[str]) -> str:
        return "\n\n".join(parts) + "\n"


def _numbered(kind: str, number: int | None, title: str) -> str:
    return f"{kind} {number}. {title}" if number else title


class Html(Markup):
    """Word keeps only styles that stand on the cells themselves."""

    suffix = ".html"
    _RULE = "1px solid currentColor"

    def text(self, text: str) -> str:
        return html.escape(text)

    def heading(self, text: str) -> str:
        return f"<h2>{self.text(text)}</h2>"

    def paragraph(self, text: str) -> str:
        return f"<pre>{self.text(text)}</pre>" if "\n" in text else f"<p>{self.text(text)}</p>"

    def _row(self, tag: str, row: list[str], cells: Cells, rules: Sequence[str]) -> str:
        borders = "".join(f"border-{side}:{self._RULE};" for side in rules)
        right = "right;white-space:nowrap" if tag == "td" else "right"
        parts = [
            f'<{tag} style="{borders}padding:2pt 8pt;font-weight:normal;'
            f'text-align:{right if is_number else "left"}">'
            f"{self.text(text)}</{tag}>"
            for text, is_number in zip(row, cells.is_number, strict=True)
        ]
        return f"<tr>{''.join(parts)}</tr>"

    def table(self, cells: Cells, number: int | None = None) -> str:
        title, last = _numbered("Table", number, cells.title), len(cells.rows) - 1
        body = [
            self._row("td", row, cells, ["bottom"] if i == last else [])
            for i, row in enumerate(cells.rows)
        ]
        lines = [
            f"<p><i>{self.text(title)}</i></p>" if title else "",
            f'<table class="{NO_MATHEMATICS}" style="border-collapse:collapse">',
            f"<thead>{self._row('th', cells.headings, cells, ['top', 'bottom'])}</thead>",
            "<tbody>",
            *body,
            "</tbody></table>",
            f"<p><i>Note.</i> {self.text(cells.note)}</p>" if cells.note else "",
        ]
        return "\n".join(filter(None, lines))

    def figure(self, png: Path, caption: str, number: int) -> str:
        source = f"data:image/png;base64,{base64.b64encode(png.read_bytes()).decode()}"
        title = self.text(_numbered("Figure", number, caption))
        return f'<p><i>{title}</i></p>\n<p><img alt="{title}" width="600" src="{source}"></p>'

    def document(self, parts: Sequence[str]) -> str:
        head = '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8"><title>Results</title>'
        body = "</head><body style=\"font-family:'Times New Roman',serif;max-width:50em\">"
        return super().document([head + body, *parts, "</body></html>"])


class Latex(Markup):
    suffix = ".tex"
    _SPECIAL: ClassVar = str.maketrans(
        {sign: "\\" + sign for sign in "&%$#_{}"}
        | {sign: f"{{{sign}}}" for sign in "[]*"}  # which would otherwise belong to a line break
        | {sign: f"${sign}$" for sign in "<>|"}
        | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
        | {"\N{MINUS SIGN}": "$-$", "\N{MULTIPLICATION SIGN}": r"$\times$", "\n": " "}
        | {"\N{DAGGER}": r"$^\dagger$", "\N{PLUS-MINUS SIGN}": r"$\pm$", "`": r"\`{}"}
    )

    def text(self, text: str) -> str:
        return text.translate(self._SPECIAL).replace("--", "-{}-")

    def heading(self, text: str) -> str:
        return rf"\section*{{{self.text(text)}}}"

    def table(self, cells: Cells, number: int | None = None) -> str:
        head, *body = (
            " & ".join(map(self.text, x)) + r" \\" for x in (cells.headings, *cells.rows)
        )
        columns = "".join("r" if is_number else "l" for is_number in cells.is_number)
        caption = rf"\caption{{{self.text(cells.title)}}}"
        note = (
            rf"\par\smallskip\raggedright\emph{{Note.}} {self.text(cells.note)}"
            if cells.note
            else ""
        )
        top, rest = [r"\toprule", head, r"\midrule"], [*body, r"\bottomrule"]
        if len(body) > _ROWS_ON_A_PAGE:
            lines = [rf"\begin{{longtable}}{{{columns}}}", caption + r" \\", *top, r"\endhead"]
            lines += [*rest, r"\end{longtable}", note and rf"{{{note}\par}}"]
        else:
            tabular = [rf"\begin{{tabular}}{{{columns}}}", *top, *rest, r"\end{tabular}"]
            widths = (
                max(map(len, column)) for column in zip(cells.headings, *cells.rows, strict=True)
            )
            if sum(width + 3 for width in widths) > _LETTERS_ON_A_LINE:
                tabular = [r"\resizebox{\linewidth}{!}{%", *tabular, "}"]
            lines = [r"\begin{table}[htbp]", caption, r"\medskip\centering\small", *tabular]
            lines += [note, r"\end{table}"]
        return "\n".join(filter(None, lines))

    def figure(self, png: Path, caption: str, number: int) -> str:
        size = r"width=\linewidth,height=.8\textheight,keepaspectratio"
        lines = [r"\begin{figure}[htbp]", rf"\includegraphics[{size}]{{{png.stem}}}"]
        return "\n".join([*lines, rf"\caption{{{self.text(caption)}}}", r"\end{figure}"])

    def document(self, parts: Sequence[str]) -> str:
        preamble = [
            r"\documentclass{article}",
            r"\usepackage[T1]{fontenc}",
            r"\usepackage[margin=2.2cm]{geometry}",
            r"\usepackage{booktabs,graphicx,lmodern,longtable}",
            r"\begin{document}",
        ]
        return super().document(["\n".join(preamble), *parts, r"\end{document}"])


class Markdown(Markup):
    suffix = ".md"
    _SPECIAL = re.compile(
        r"[\\`*|$~#^@]|[<&](?! )|^>(?! [\d.])|(?<!\w)_|_(?![^\W_])|(?<=\])[(\[:{]"
    )

    def text(self, text: str) -> str:
        return self._SPECIAL.sub(r"\\\g<0>", " ".join(text.split()))

    def heading(self, text: str) -> str:
        return f"## {self.text(text)}"

    def table(self, cells: Cells, number: int | None = None) -> str:
        rows = [list(map(self.text, row)) for row in (cells.headings, *cells.rows)]
        widths = [max(3, *map(len, column)) for column in zip(*rows, strict=True)]
        columns = list(zip(widths, cells.is_number, strict=True))
        rows.insert(1, ["-" * (w - 1) + (":" if right else "-") for w, right in columns])
        lines = [
            " | ".join(
                x.rjust(w) if right else x.ljust(w)
                for x, (w, right) in zip(row, columns, strict=True)
            )
            for row in rows
        ]
        title = self.text(_numbered("Table", number, cells.title))
        parts = [
            f"*{title}*" if title else "",
            "\n".join(f"| {line} |" for line in lines),
            f"*Note.* {self.text(cells.note)}" if cells.note else "",
        ]
        return "\n\n".join(filter(None, parts))

    def figure(self, png: Path, caption: str, number: int) -> str:
        return f"![{self.text(_numbered('Figure', number, caption))}]({png.name})"


MARKUPS = HTML, LATEX, MARKDOWN = Html(), Latex(), Markdown()
