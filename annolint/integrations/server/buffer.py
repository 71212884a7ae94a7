"""One open file: its findings, fixes, hover and completions, as the protocol's types."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import accumulate

from lsprotocol import types
from pygls.workspace import PositionCodec

from annolint import engine
from annolint.batch import Options, Task, check_task
from annolint.discovery import is_excluded
from annolint.edits import Edit
from annolint.errors import AnnolintError
from annolint.findings import Finding
from annolint.glossary import load_glossary
from annolint.language import Language, Text, choose_language
from annolint.notes.tags import Layer
from annolint.settings import Settings, find_settings
from annolint.source.document import Comment, Range
from annolint.source.reader import decode, encode, read_document, split_lines
from annolint.source.scanner import scan

FIX_ALL = "source.fixAll.annolint"

_FIX_ONE = Text("Fix: {message}", "修正：{message}")
_FIX_EVERY = Text("Fix all annolint findings", "修正 annolint 发现的全部问题")
_TAG_SO_FAR = re.compile(r"#\s*[【\[]?(\w*)")
_TAG_SPELLINGS = {
    Layer.STRUCTURE: ("structure", "jiegouceng", "jgc"),
    Layer.DATAFLOW: ("dataflow", "shujuliuceng", "sjlc"),
    Layer.ALGORITHM: ("algorithm", "suanfaceng", "sfc"),
    Layer.ENGINEERING: ("engineering", "gongchengceng", "gcc"),
}


class Buffer:
    """Made for one request, so that edits to settings and glossaries take effect at once."""

    def __init__(self, uri: str, path: str, text: str, codec: PositionCodec) -> None:
        self._uri, self._path, self._codec = uri, path, codec
        self._text = text
        self._lines = split_lines(text)

    @cached_property
    def _settings(self) -> Settings:
        return find_settings(self._path)

    @cached_property
    def _language(self) -> Language:
        return choose_language(self._settings.language)

    def _task(self, fix: bool = False) -> Task:
        return Task(self._path, self._settings, Options(fix=fix), data=encode(self._text))

    def diagnostics(self) -> list[types.Diagnostic]:
        try:
            if is_excluded(self._path, self._settings):
                return []
            return list(map(self._diagnostic, check_task(self._task()).findings))
        except AnnolintError as error:
            start = self._range(Range(1, 1, 1, 1))
            return [
                types.Diagnostic(
                    start, str(error), types.DiagnosticSeverity.Error, source="annolint"
                )
            ]

    def _diagnostic(self, finding: Finding) -> types.Diagnostic:
        return types.Diagnostic(
            self._range(Range(finding.line, finding.column, finding.end_line, finding.end_column)),
            f"{finding.message.pick(self._language)}\n{finding.help.pick(self._language)}",
            types.DiagnosticSeverity.Warning,
            code=finding.code,
            source="annolint",
        )

    def quick_fixes(self, lines: range) -> Iterator[types.CodeAction]:
        document = read_document(encode(self._text), self._path, self._settings.placement)
        analysis = engine.analyze(document, self._settings)
        for finding, edits in (analysis.fixes | analysis.suggestions).items():
            if finding.line - 1 in lines:
                label = finding.message if finding.fixable else finding.help
                title = _FIX_ONE.format(message=label).pick(self._language)
                yield types.CodeAction(
                    title,
                    types.CodeActionKind.QuickFix,
                    [self._diagnostic(finding)],
                    edit=self._workspace_edit(edits),
                )

    def fix_all(self) -> Iterator[types.CodeAction]:
        outcome = check_task(self._task(fix=True))
        if not outcome.changed or outcome.data is None:
            return
        # Fixes keep the lines, so each changed one is replaced and the cursor stays put.
        before, after = (
            split_lines(decode(data)[0]) for data in (encode(self._text), outcome.data)
        )
        edits = [
            Edit(Range(number, 1, number, len(old.rstrip("\r\n")) + 1), new.rstrip("\r\n"))
            for number, (old, new) in enumerate(zip(before, after, strict=True), 1)
            # A character that the coding line does not allow would come back as `?`.
            if old != new and old == self._lines[number - 1]
        ]
        title = _FIX_EVERY.pick(self._language)
        yield types.CodeAction(title, FIX_ALL, edit=self._workspace_edit(edits))

    def hover(self, position: types.Position) -> types.Hover | None:
        comment, index = self._comment_at(position)
        if comment is None:
            return None
        for span, term in load_glossary(self._settings.glossary_files).find_mentions(comment.text):
            if span.start <= index < span.end:
                names = " · ".join(filter(None, (term.zh, term.en, term.abbreviation)))
                content = f"{names}\n\n{term.definition}".strip()
                markup = types.MarkupContent(types.MarkupKind.PlainText, content)
                return types.Hover(markup, self._range(comment.range(*span)))
        return None

    def completions(self, position: types.Position) -> Iterator[types.CompletionItem]:
        comment, index = self._comment_at(position)
        if comment is None or not (typed := _TAG_SO_FAR.fullmatch(comment.text, 0, index)):
            return
        # An input method closes the bracket as soon as it opens.
        end = index + comment.text.startswith(("】", "]"), index)
        for order, (layer, spellings) in enumerate(_TAG_SPELLINGS.items()):
            if any(word.startswith(typed[1].lower()) for word in (layer.value, *spellings)):
                yield types.CompletionItem(
                    layer.tag,
                    kind=types.CompletionItemKind.Keyword,
                    detail=spellings[0],
                    sort_text=str(order),
                    filter_text=typed[0],
                    text_edit=types.TextEdit(self._range(comment.range(0, end)), f"# {layer.tag} "),
                )

    def _comment_at(self, position: types.Position) -> tuple[Comment | None, int]:
        """Found without the parser, since the file is usually half typed."""
        lines = [line.rstrip("\r\n") for line in self._lines[: position.line + 1]]
        comments = scan("\n".join(lines) + "\n").comments
        if not comments or comments[-1].line != position.line + 1:
            return None, 0
        units = accumulate(map(self._codec.client_num_units, lines[-1]))
        index = sum(end <= position.character for end in units) - comments[-1].offset
        return (comments[-1], index) if index >= 0 else (None, 0)

    def _workspace_edit(self, edits: Sequence[Edit]) -> types.WorkspaceEdit:
        changes = [types.TextEdit(self._range(edit.range), edit.text) for edit in edits]
        return types.WorkspaceEdit({self._uri: changes})

    def _range(self, at: Range) -> types.Range:
        return types.Range(self._position(*at[:2]), self._position(*at[2:]))

    def _position(self, line: int, column: int) -> types.Position:
        text = self._lines[line - 1] if line <= len(self._lines) else ""
        return types.Position(line - 1, self._codec.client_num_units(text[: column - 1]))
