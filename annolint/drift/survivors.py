"""The notes that an edit left as they were."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

from annolint.drift.comparison import Comparison
from annolint.drift.pairing import pair_by, unpaired
from annolint.drift.wording import WORD, gist
from annolint.glossary import Glossary
from annolint.source.document import Document, Note


def pair_notes(
    comparison: Comparison, news: Sequence[Note], glossary: Glossary
) -> dict[Note, Note]:
    """Old and new notes that say the same; of several, those on the same step or in the same scope."""
    olds = comparison.old.document.tagged_notes
    gists = _gists(comparison, news, glossary)
    steps: dict[Note, object] = {note: comparison.new.under(note) for note in news}
    scopes: dict[Note, object] = {note: note.scope for note in news}
    for note in olds:
        step = comparison.old.under(note)
        steps[note] = step and comparison.became.get(step, step)
        scopes[note] = comparison.scopes.get(note.scope)
    pairs = pair_by(olds, news, lambda note: (gists[note], steps[note], scopes[note]))
    pairs |= pair_by(*unpaired(olds, news, pairs), lambda note: (gists[note], scopes[note]))
    # Where several copies of a sentence are left over, nothing tells which went where.
    left_olds, left_news = unpaired(olds, news, pairs)
    copies = Counter(gists[note] for note in (*left_olds, *left_news))
    lone = (note for note in left_olds if copies[gists[note]] == 2)
    return pairs | pair_by(lone, left_news, gists.__getitem__)


def _gists(comparison: Comparison, news: Sequence[Note], glossary: Glossary) -> dict[Note, str]:
    document = comparison.old.document
    olds = document.tagged_notes
    gists = {note: gist(note.text, glossary) for note in (*olds, *news)}
    was_said = {gists[note] for note in olds}
    foreign = _lines_outside_notes(document)
    for note in news:
        if gists[note] not in was_said:
            # An edit can leave a plain comment, or code that it switched off, right under a note.
            first, *rest = note.text.split("\n")
            own = takewhile(lambda line: line not in foreign, rest)
            gists[note] = gist("\n".join([first, *own]), glossary)
    is_said = {gists[note] for note in news}
    for note in olds:
        if gists[note] not in is_said:
            gists[note] = gist(_with_new_names(note, comparison), glossary)
    return gists


def _lines_outside_notes(document: Document) -> set[str]:
    taken = {c.line for note in document.tagged_notes for c in note.comments if c.own_line}
    lines = (line for number, line in enumerate(document.lines, 1) if number not in taken)
    return {line.strip().lstrip("#").strip() for line in lines}


def _with_new_names(note: Note, comparison: Comparison) -> str:
    return WORD.sub(lambda word: comparison.new_name(word[0], note.scope), note.text)
