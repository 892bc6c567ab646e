"""A table with sentences around it, for a terminal, a notebook or a Markdown file."""

import html
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest

_GAP = "  "
# What Markdown could read as mark-up. HTML's own characters become entities instead.
_MARKDOWN_SIGNS = re.compile(r"[\\`*_\[\]|~$]")
# The default encoding of files on Windows lacks these signs, so each form spells them its own way.
_SIGNS_AS_TEXT = str.maketrans({"≤": "<=", "≥": ">="})
_SIGNS_AS_ENTITIES = str.maketrans({"≤": "&le;", "≥": "&ge;"})
# These classes keep a notebook from reading a label with dollar signs as mathematics.
_NO_MATHEMATICS = "tex2jax_ignore mathjax_ignore"


@dataclass(frozen=True)
class Table:
    """Every string is plain text, and no form of the table lets it act as mark-up."""

    titles: Sequence[str]
    lines: Sequence[Sequence[str]]
    #: For each column, "<" to align it to the left or ">" to the right.
    sides: str
    heading: str = ""
    footnotes: Sequence[str] = ()

    def to_text(self, width: int | None = None) -> str:
        """With a ``width``, long cells and footnotes continue on further lines."""
        rows = [[cell.translate(_SIGNS_AS_TEXT) for cell in row] for row in self._rows()]
        footnotes = list(map(_on_one_line, self.footnotes))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        if width:
            while sum(widths) + len(_GAP) * (len(widths) - 1) > width:
                widths[widths.index(max(widths))] -= 1
            rows = [
                list(line)
                for row in rows
                for line in zip_longest(*map(textwrap.wrap, row, widths), fillvalue="")
            ]
            footnotes = [textwrap.fill(text, width, subsequent_indent=_GAP) for text in footnotes]
        lines = [_GAP.join(map("{:{}{}}".format, row, self.sides, widths)).rstrip() for row in rows]
        return "\n".join(filter(None, [self.heading, *lines, *footnotes]))

    def to_html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            # Notebooks align cells to the right unless they are told otherwise.
            styles = ["" if side == ">" else ' style="text-align: left"' for side in self.sides]
            parts = zip(styles, map(html.escape, cells), strict=True)
            return f"<tr>{''.join(f'<{tag}{style}>{cell}</{tag}>' for style, cell in parts)}</tr>"

        def paragraphs(texts: Sequence[str]) -> str:
            return "".join(f"<p>{html.escape(text)}</p>" for text in texts if text)

        titles, *lines = self._rows()
        body = "".join(row("td", line) for line in lines)
        table = f"<table><thead>{row('th', titles)}</thead><tbody>{body}</tbody></table>"
        content = paragraphs([self.heading]) + table + paragraphs(self.footnotes)
        return f'<div class="{_NO_MATHEMATICS}">{content.translate(_SIGNS_AS_ENTITIES)}</div>'

    def to_markdown(self) -> str:
        titles, *lines = ([_as_markdown(cell) for cell in row] for row in self._rows())
        rule = [":--" if side == "<" else "--:" for side in self.sides]
        table = "\n".join(f"| {' | '.join(row)} |" for row in [titles, rule, *lines])
        parts = [_as_markdown(self.heading), table, *map(_as_markdown, self.footnotes)]
        return "\n\n".join(filter(None, parts)).translate(_SIGNS_AS_ENTITIES)

    def _rows(self) -> list[list[str]]:
        return [[_on_one_line(cell) for cell in row] for row in (self.titles, *self.lines)]


def _on_one_line(text: str) -> str:
    """With line breaks and a terminal's control codes spelt out."""
    return "".join(sign if sign.isprintable() else repr(sign)[1:-1] for sign in text)


def _as_markdown(text: str) -> str:
    return _MARKDOWN_SIGNS.sub(r"\\\g<0>", html.escape(text, quote=False))
