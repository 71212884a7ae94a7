"""One note as HTML, with the verdicts of its claims."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from annolint.cli.terminal import width
from annolint.context import Context
from annolint.notes.subjects import IDENTIFIER
from annolint.notes.writing import has_han
from annolint.site.controls import for_run, layer_key
from annolint.site.evidence import UNCHECKED, VERDICT_LABELS, FileEvidence
from annolint.site.formulas import symbol_text
from annolint.site.links import pending_link
from annolint.site.page import escape
from annolint.site.prose import Mark, TermMarker, apply_marks, formula_marks
from annolint.site.rows import Block
from annolint.source.document import Note

_BACKTICKS = re.compile(r"(?<!`)(``?)([^`\n]{1,200})\1(?!`)")
_SYMBOL = re.compile(
    r"[A-Za-z][A-Za-z0-9]*(?:_[A-Za-z0-9]+|_\{\w{1,12}\})*|[^\W\d_](?:_\w(?<=[!-~]))?"
)
_SUBSCRIPTED = re.compile(r"(.+)_(?:[A-Za-z0-9]|\{\w+\})")
# A shorter line was ended by its author, not by the margin.
_WRAPPED_WIDTH = 56


class NoteWriter:
    def __init__(self, context: Context, terms: TermMarker, evidence: FileEvidence) -> None:
        self._context, self._terms, self._evidence = context, terms, evidence
        legend = {symbol: entry.meaning for symbol, entry in context.document.legend.items()}
        self._axes = {**context.settings.dims, **legend}

    def margin(self, blocks: Sequence[Block], vacated: set[int]) -> str:
        # A formula and the ties of its symbols may stand in different notes of one statement.
        symbols = dict(tie for block in blocks for note in block for tie in _ties(note))
        return "".join(self._block(block, symbols, vacated) for block in blocks)

    def _block(self, block: Block, symbols: Mapping[str, str], vacated: set[int]) -> str:
        first, label, remark = block[0], "", ""
        if first.layer:
            label = f"<label data-search-exclude>{first.layer.value}</label>"
        elif first.tag:
            label = (
                f"<label>{escape(first.comments[0].text[first.tag.start : first.tag.end])}</label>"
            )
        if first.tag and first.detachment:
            remark = '<small class="al-aside">（未附着于任何语句）</small>'
        lines = (comment.line for note in block for comment in note.comments)
        anchors = "".join(f'<i id="L{line}"></i>' for line in lines if line in vacated)
        return (
            f'<p class="al-note" data-layer="{layer_key(first.layer)}">'
            f"{anchors}{label}{self._text(block, symbols)}{remark}</p>"
        )

    def _text(self, block: Block, symbols: Mapping[str, str]) -> str:
        """The lines of a block are one text, as a formula may run over several."""
        text = "\n".join(note.text for note in block)
        marks, offset = list(formula_marks(text, symbols)), 0
        for note in block:
            own = self._marks(note, symbols)
            marks += (Mark(offset + start, offset + end, html) for start, end, html in own)
            offset += len(note.text) + 1
            if note.claims and note is not block[-1]:
                marks.append(Mark(offset - 1, offset, f"{self._claims(note)}<br>"))
        return apply_marks(text, [*marks, *_break_marks(text)]) + self._claims(block[-1])

    def _marks(self, note: Note, symbols: Mapping[str, str]) -> Iterator[Mark]:
        """In order of precedence."""
        text, names = note.text, list(self._name_marks(note))
        yield from self._axis_marks(note)
        yield from _tie_marks(note)
        for match in _BACKTICKS.finditer(text):
            yield Mark(*match.span(), f"<code>{self._quoted(match[2], note)}</code>")
        yield from (mark for mark in names if "." in text[mark.start : mark.end])
        yield from _symbol_marks(text, symbols)
        yield from self._terms.marks(text, f"L{note.line}")
        yield from names

    def _axis_marks(self, note: Note) -> Iterator[Mark]:
        for claim in note.claims:
            for shape in filter(None, (*claim.inputs, claim.shape)):
                written = note.text[slice(*shape.span)]
                axes = (
                    Mark(*axis.span(), self._axis(axis[0]))
                    for axis in IDENTIFIER.finditer(written)
                    if axis[0] in self._axes
                )
                yield Mark(*shape.span, f'<b class="al-shape">{apply_marks(written, axes)}</b>')

    def _axis(self, symbol: str) -> str:
        return f'<abbr title="{escape(f"{symbol} = {self._axes[symbol]}")}">{escape(symbol)}</abbr>'

    def _quoted(self, text: str, note: Note) -> str:
        return self._name(text, note) if IDENTIFIER.fullmatch(text) else escape(text)

    def _name_marks(self, note: Note) -> Iterator[Mark]:
        # In an English sentence most names are also words.
        is_chinese = has_han(note.text)
        subjects = {subject.span.start for subject in note.subjects}
        for match in IDENTIFIER.finditer(note.text):
            name = match[0]
            looks_like_code = "_" in name or "." in name or name[1:] != name[1:].lower()
            if looks_like_code or match.start() in subjects or (is_chinese and len(name) > 1):
                yield Mark(*match.span(), self._name(name, note))

    def _name(self, name: str, note: Note) -> str:
        root = name.removeprefix("self.").partition(".")[0]
        if root[0].islower() and root in self._context.names.words(note.scope):
            return _variable(name, root)
        return pending_link(name, escape(name), anywhere=True)

    def _claims(self, note: Note) -> str:
        chips = []
        for index, claim in enumerate(note.claims):
            found = self._evidence.claims.get((note.line, index), UNCHECKED)
            target = f" {escape(claim.target)}" if claim.target and len(note.claims) > 1 else ""
            sizes = "".join(
                for_run("samp", run, order, escape(found.measured.get(run, "此运行未测到")))
                for order, run in enumerate(self._evidence.runs if found.measured else ())
            )
            reason = f"<em>{escape(found.reason)}</em>" if found.reason else ""
            chips.append(
                f' <small class="al-claim" data-verdict="{found.verdict}" data-search-exclude>'
                f"<b>{VERDICT_LABELS[found.verdict]}{target}</b>{sizes}{reason}</small>"
            )
        return "".join(chips)


def _variable(text: str, name: str) -> str:
    return f'<var data-var="{escape(name)}">{escape(text)}</var>'


def _ties(note: Note) -> Iterator[tuple[str, str]]:
    """Each symbol as plain text and as a formula draws it, with its variable's last name."""
    for symbol, span, variable in note.ties:
        name = variable.name.rpartition(".")[2]
        if note.text[span.start - 1 : span.start] == "\\":
            command, mark, subscript = symbol.partition("_")
            symbol = symbol_text(f"\\{command}") + mark + subscript
        yield symbol.replace("{", "").replace("}", ""), name


def _tie_marks(note: Note) -> Iterator[Mark]:
    for symbol, span, (name, name_span) in note.ties:
        last = name.rpartition(".")[2]
        yield Mark(*span, _symbol(symbol, last))
        if note.text[name_span.start - 1 : name_span.start] != "`":
            yield Mark(*name_span, _variable(name, last))


def _symbol(text: str, name: str) -> str:
    return f'<dfn data-var="{escape(name)}">{escape(text)}</dfn>'


def _symbol_marks(text: str, symbols: Mapping[str, str]) -> Iterator[Mark]:
    """A tie of `θ` also holds for `θ_i`."""
    for match in _SYMBOL.finditer(text) if symbols else ():
        symbol = match[0].replace("{", "").replace("}", "")
        if symbol not in symbols and (subscripted := _SUBSCRIPTED.fullmatch(match[0])):
            symbol = subscripted[1]
        if symbol in symbols:
            yield Mark(*match.span(), _symbol(match[0], symbols[symbol]))


def _break_marks(text: str) -> Iterator[Mark]:
    lines, end = text.split("\n"), 0
    for line, following in pairwise(lines):
        end += len(line) + 1
        yield Mark(end - 1, end, _line_break(line, following))


def _line_break(line: str, following: str) -> str:
    is_wrapped = width(line) >= _WRAPPED_WIDTH or line.endswith(("，", "、", "；", ","))
    if (
        not (is_wrapped and following)
        or following.startswith(("- ", "* ", "[", "|"))
        or following[1:3] == ". "
    ):
        return "<br>"
    return join_lines(line, following)


def join_lines(line: str, following: str) -> str:
    """What stands between two lines of one paragraph: Chinese needs no space."""
    before, after = line[-1:], following[:1]
    return "" if width(before) > 1 and (width(after) > 1 or not before.isalpha()) else " "
