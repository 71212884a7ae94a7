"""The glossary, with links back to the pages that use each term."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from annolint.glossary import Term
from annolint.site.page import GLOSSARY, Heading, Page, Place, Slugs, escape, frame, link
from annolint.site.prose import term_anchor, term_names

TITLE = "术语表"
_TOPICS = {
    "transformer": "Transformer",
    "deepseek": "DeepSeek",
    "training": "训练",
    "inference": "推理",
}
_SHOWN_USES = 8

Use = tuple[str, Place]
"""A page's title, and where on it the term first stands."""


def glossary_page(terms: Iterable[Term], uses: Mapping[str, Sequence[Use]]) -> Page:
    """`uses` is keyed by a term's English name."""
    topics: dict[str, list[Term]] = {}
    for term in {term.en: term for term in terms}.values():
        topics.setdefault(term.topic, []).append(term)
    slugs, headings, parts = Slugs(), [], []
    for topic, members in topics.items():
        headings.append(Heading(2, slugs.take(topic, "topic--"), _TOPICS.get(topic, topic)))
        entries = "".join(_entry(term, uses.get(term.en, ())) for term in members)
        parts += [headings[-1].html, f'<div class="al-entries">{entries}</div>']
    return Page(GLOSSARY, TITLE, frame("glossary", TITLE, *parts), tuple(headings))


def _entry(term: Term, uses: Sequence[Use]) -> str:
    links = [link(place, GLOSSARY, escape(title)) for title, place in uses]
    shown, rest = " ".join(links[:_SHOWN_USES]), links[_SHOWN_USES:]
    more = (
        f"<details><summary>另外 {len(rest)} 页</summary>{' '.join(rest)}</details>" if rest else ""
    )
    back = f"<nav data-search-exclude>见于 {shown}{more}</nav>" if links else ""
    return (
        f'<section><h3 id="{term_anchor(term)}">{escape(term.zh)} <small>{term_names(term)}</small>'
        f"</h3><p>{escape(term.definition)}</p>{back}</section>"
    )
