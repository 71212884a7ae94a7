from __future__ import annotations

from collections.abc import Iterator

from annolint.context import Context
from annolint.glossary import Term
from annolint.glossary.text import Haystack, fold
from annolint.language import Text
from annolint.notes.model import Span
from annolint.notes.writing import narrow
from annolint.rules.base import Problem, Rule
from annolint.source.document import Document, Note

_MESSAGE = Text(
    "`{short}` is used, and this file never gives its full name",
    "本文件用到了 `{short}`，却没有给出它的全称",
)
_HELP = Text(
    "Write `{zh}（{short}）` once, where it first appears.", "在首次出现处写作 `{zh}（{short}）`。"
)


def check(context: Context) -> Iterator[Problem]:
    document = context.document
    if not document.tagged_notes:
        return
    notes = [(note, narrow(note.text)) for note in document.tagged_notes]
    prose = None
    for term in context.glossary.terms:
        if term.introduce and term.abbreviation and (use := _first_use(term.abbreviation, notes)):
            prose = prose or _prose(document)
            if not _is_spelled_out(term, prose):
                note, span = use
                names = {"short": term.abbreviation, "zh": term.zh}
                message, advice = _MESSAGE.format(**names), _HELP.format(**names)
                yield Problem(note.range(span), message, advice, note, anchor=term.abbreviation)


def _first_use(abbreviation: str, notes: list[tuple[Note, str]]) -> tuple[Note, Span] | None:
    for note, text in notes:
        if abbreviation in text:
            haystack = Haystack(text)
            for span in map(haystack.locate, haystack.find(fold(abbreviation))):
                if text[slice(*span)] == abbreviation:
                    return note, span
    return None


def _prose(document: Document) -> str:
    """Comments and docstrings as one line, since a name may be wrapped."""
    docstrings = (document.code(s) for s in document.statements if s.kind == "docstring")
    return _run_together(" ".join((*(note.text for note in document.notes), *docstrings)))


def _is_spelled_out(term: Term, prose: str) -> bool:
    # A variant is AL301's business, and its fix gives the full name.
    return any(_run_together(name) in prose for name in (*term.full_names, *term.variants))


def _run_together(text: str) -> str:
    return fold(" ".join(text.replace("-", " ").split()))


RULE = Rule(
    code="AL302",
    name="term-not-introduced",
    summary="Notes use a specialist abbreviation that the file never spells out.",
    doc="""
    A reader may open any file first, so each must say once what `RoPE` or `MLA` stands for. The
    Chinese or English name counts, in any comment or docstring of the file. The rule reports the
    first use in a tagged note; identifiers such as `apply_rope` and `MLA.forward` are no use.

    It covers the abbreviations that the glossary marks `introduce`, and not everyday ones such
    as `MLP` or `MoE`.
    """,
    bad="""
    q = rotate(q, angles)
    # 【工程层】 RoPE 不含参数，不必写入检查点
    """,
    good="""
    q = rotate(q, angles)
    # 【工程层】 旋转位置编码（RoPE）不含参数，不必写入检查点
    """,
    check=check,
)
