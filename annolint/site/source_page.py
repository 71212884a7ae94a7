"""One file as a page: its code, with each note beside its statement."""

from __future__ import annotations

import ast
import warnings
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from annolint import engine
from annolint.context import Context
from annolint.errors import UnreadableSource
from annolint.glossary import Term
from annolint.linking import Namespace, listed_scopes, read_namespace
from annolint.notes.tags import Layer
from annolint.outline import Outline, outline
from annolint.settings import Settings
from annolint.site.controls import contents_list, contents_menu, layer_filter, run_switch
from annolint.site.evidence import UNCHECKED, FileEvidence
from annolint.site.highlight import highlight
from annolint.site.notes import NoteWriter
from annolint.site.page import Heading, Place, Slugs, escape, link
from annolint.site.prose import TermMarker, apply_marks, formula_marks
from annolint.site.rows import lay_out
from annolint.source.document import Document, Scope
from annolint.source.reader import read_document

_MAX_COLUMNS = 100
_MIN_COLUMNS = 72
_SUMMARY_LENGTH = 60


class SourceFile(NamedTuple):
    path: str
    data: bytes
    settings: Settings
    title: str
    folder: str
    evidence: FileEvidence


class Rendered(NamedTuple):
    """All that outlives a file's document."""

    file: SourceFile
    html: str
    """With pending links."""
    headings: tuple[Heading, ...]
    anchors: dict[str, str]
    """By qualified name."""
    namespace: Namespace
    outline: Outline
    summaries: dict[str, str]
    """The first sentence about each class and function."""
    terms: dict[Term, str]
    notes: Counter[Layer | None]
    verdicts: Counter[tuple[Layer | None, str]]

    def place(self, name: str) -> Place:
        return Place(self.file.folder, self.anchors.get(name, ""))

    def link(self, origin: str) -> str:
        return link(Place(self.file.folder), origin, escape(self.file.title))


def render_source(file: SourceFile) -> Rendered | UnreadableSource:
    try:
        document = read_document(file.data, file.path, file.settings.placement)
    except UnreadableSource as error:
        return error
    context = engine.analyze(document, file.settings).context
    writer = _Writer(context, file)
    verdicts = Counter(
        (note.layer, file.evidence.claims.get((note.line, index), UNCHECKED).verdict)
        for note in document.notes
        for index in range(len(note.claims))
    )
    summaries = {scope.qualified_name: _summary(scope, document) for scope in writer.headings}
    return Rendered(
        file, writer.html(has_claims=bool(verdicts)), tuple(writer.headings.values()),
        {scope.qualified_name: heading.anchor for scope, heading in writer.headings.items()},
        writer.namespace, outline(context), summaries, writer.terms.first_anchors,
        Counter(note.layer for note in document.notes), verdicts,
    )  # fmt: skip


def _summary(scope: Scope, document: Document) -> str:
    notes = scope.header.notes if scope.header else ()
    text = next((note.text for note in notes if note.layer is Layer.STRUCTURE), "")
    if not text and scope.statements and scope.statements[0].kind == "docstring":
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Python would complain of an escape such as \d.
                text = str(ast.literal_eval(document.code(scope.statements[0]).strip()))
        except (SyntaxError, ValueError):  # It shares its line with other code.
            return ""
        text = text.strip().partition("\n")[0].lstrip("# ")
    sentence = text.replace("\n", "").partition("。")[0]
    limit = _SUMMARY_LENGTH * (2 if sentence.isascii() else 1)
    return sentence if len(sentence) <= limit else f"{sentence[: limit - 1]}…"


class _Writer:
    def __init__(self, context: Context, file: SourceFile) -> None:
        self._document = document = context.document
        self._file = file
        slugs = Slugs("top")
        self.headings = {
            scope: Heading(
                2 if scope.parent is document.module else 3,
                slugs.take(scope.qualified_name, f"{scope.kind}-"), scope.qualified_name,
            )
            for scope in listed_scopes(document.module)
        }  # fmt: skip
        self._starts = {s.header.first_line: h for s, h in self.headings.items() if s.header}
        self.namespace = read_namespace(document)
        self.terms = TermMarker(context.glossary, file.folder)
        self._notes = NoteWriter(context, self.terms, file.evidence)
        self._layout = lay_out(document)
        self._code = highlight(document, self.namespace, self._layout.cuts)
        self._docstring_lines = {
            line
            for statement in document.statements
            if statement.kind == "docstring" and not statement.line_mates
            for line in range(statement.line, statement.end_line + 1)
        } - {comment.line for comment in document.comments}

    def html(self, has_claims: bool) -> str:
        document, layout = self._document, self._layout
        layers = Counter(block[0].layer for m in layout.margins.values() for block in m.blocks)
        toolbar = (
            f'<form class="al-toolbar" data-search-exclude>{contents_menu(self.headings.values())}'
            f"{layer_filter(layers)}{run_switch(self._file.evidence.runs) if has_claims else ''}"
            "</form>"
        )
        lines = (line[: layout.cuts.get(n)].rstrip() for n, line in enumerate(document.lines, 1))
        longest = max((len(line.expandtabs(4)) for line in lines), default=0)
        columns = min(max(longest, _MIN_COLUMNS), _MAX_COLUMNS)
        bare = "" if layout.margins else " al-bare"
        opening = f'<div class="al-listing{bare}" style="--al-columns:{columns}">'
        return "\n".join([toolbar, opening, *self._sections(), "</div>", self.terms.tooltips()])

    def _sections(self) -> Iterator[str]:
        """A section is where pointing at a name lights up its other uses."""
        starts = self._starts
        ends = Counter(scope.header.last_line + 1 for scope in self.headings if scope.header)
        breaks = sorted({1, len(self._code) + 1, *starts, *ends, *self._layout.margins})
        for first, stop in pairwise(breaks):
            if first in starts:
                self.terms.begin_section()
                yield f"<section>{starts[first].html}"
            if row := self._row(first, stop) + "</section>" * ends[stop]:
                yield row

    def _row(self, first: int, stop: int) -> str:
        """The lines after a noted statement go on beside its notes, so the code stays dense."""
        margin = self._layout.margins.get(first)
        if margin is None and first == 1 and first not in self._starts and self._layout.margins:
            # Beside the imports there is room to spare.
            listed = contents_list(self.headings.values())
            return f'<div class="al-row">{self._lines(first, stop, "al-code")}{listed}</div>'
        if margin is None:
            is_blank = not "".join(self._code[first - 1 : stop - 1]).strip()
            return self._lines(first, stop, "al-gap" if is_blank else "al-code")
        split = min(margin.last + 1, stop)
        notes = self._notes.margin(margin.blocks, self._layout.vacated)
        return (
            f'<div class="al-row">{self._lines(first, split, "al-code al-own")}'
            f'<div class="al-notes">{notes}</div>{self._lines(split, stop, "al-code")}</div>'
        )

    def _lines(self, first: int, stop: int, classes: str) -> str:
        shown = (number for number in range(first, stop) if number not in self._layout.vacated)
        lines = "".join(map(self._line, shown))
        return f'<pre class="{classes}">{lines}</pre>' if lines else ""

    def _line(self, number: int) -> str:
        text, code = self._document.line_text(number), self._code[number - 1]
        if number in self._docstring_lines:
            marks = [*formula_marks(text, {}), *self.terms.marks(text, f"L{number}")]
            code = f'<span class="s doc">{apply_marks(text, marks)}</span>'
        indent = len(text[: len(text) - len(text.lstrip())].expandtabs(4))
        return (
            f'<span id="L{number}" style="--i:{min(indent, 24)}">'
            f'<a href="#L{number}" data-line="{number}" tabindex="-1"></a>{code}&#10;</span>'
        )
