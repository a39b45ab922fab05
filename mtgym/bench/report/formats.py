"""Markdown, LaTeX, CSV and JSON, in each of which users' text stays text."""

import csv
import io
import json
import re
from collections.abc import Iterable
from typing import Any

from mtgym.bench.report.tables import Table
from mtgym.data import printable

_MARKDOWN_ENTITIES = {"<": "&lt;", ">": "&gt;", "&": "&amp;"}
_MARKDOWN_SPECIAL = re.compile(r"[\\`*_\[\]|~$#<>&]|:(?=//)")
_LATEX = {
    **{character: f"\\{character}" for character in "&%$#_{}"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    # After the \\ that ends a row, these two would be read as its options.
    "[": "{[}",
    "*": "{*}",
}
_SHRINK_TO_FIT = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
_FORMULA_START = re.compile(r"\s*[-=+@]")


def markdown(title: str, paragraphs: Iterable[str], tables: Iterable[Table]) -> str:
    blocks = [f"# {_markdown(title)}", *map(_markdown, paragraphs)]
    for table in tables:
        width = len(table.headings)
        rules = ["---"] * table.text_columns + ["---:"] * (width - table.text_columns)
        lines = [list(map(_markdown, table.headings)), rules]
        for heading, rows in table.groups.items():
            if heading:
                lines.append([f"**{_markdown(heading)}**", *[""] * (width - 1)])
            lines += [list(map(_markdown, row)) for row in rows]
        body = "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
        blocks += [f"## {_markdown(table.title)}", body, _markdown(table.note)]
    return "\n\n".join(blocks) + "\n"


def latex(comments: Iterable[str], tables: Iterable[Table]) -> str:
    lines = [
        r"% Needs \usepackage{booktabs,graphicx}.",
        *(f"% {_latex(each)}" for each in comments),
    ]
    for table in tables:
        width, texts = len(table.headings), table.text_columns
        columns = "l" * texts + "r" * (width - texts)
        lines += ["", r"\begin{table*}", r"\centering\footnotesize", _SHRINK_TO_FIT]
        lines += [
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            _latex_row(table.headings, width),
        ]
        for heading, rows in table.groups.items():
            lines.append(r"\midrule")
            if heading:
                lines.append(rf"\multicolumn{{{width}}}{{l}}{{\emph{{{_latex(heading)}}}}} \\")
            lines += [_latex_row(row, texts) for row in rows]
        # A signature has no spaces, and may break after each bar.
        caption = _latex(f"{table.title}. {table.note}").replace("bar{}", r"bar\allowbreak{}")
        lines += [r"\bottomrule", r"\end{tabular}}", rf"\caption{{{caption}}}", r"\end{table*}"]
    return "\n".join(lines) + "\n"


def to_csv(records: list[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", quoting=csv.QUOTE_NONNUMERIC)
    if columns := list(dict.fromkeys(name for record in records for name in record)):
        rows: list[Any] = [columns, *(map(record.get, columns) for record in records)]
        writer.writerows(map(_csv_cell, row) for row in rows)
    return text.getvalue()


def to_json(value: Any) -> str:
    """Safe to paste into a script element, too."""
    return json.dumps(value, ensure_ascii=False).replace("<", "\\u003c") + "\n"


def _markdown(text: str) -> str:
    return _MARKDOWN_SPECIAL.sub(
        lambda match: _MARKDOWN_ENTITIES.get(match[0], f"\\{match[0]}"), printable(text)
    )


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in printable(text))


def _latex_row(cells: list[str], text_columns: int) -> str:
    escaped = list(map(_latex, cells))
    figures = [cell.replace("-", "$-$") for cell in escaped[text_columns:]]
    return " & ".join([*escaped[:text_columns], *figures]) + r" \\"


def _csv_cell(value: Any) -> Any:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    if isinstance(value, list):
        value = " ".join(map(str, value))
    if not isinstance(value, str):
        return value
    return "'" * bool(_FORMULA_START.match(value)) + printable(value)
