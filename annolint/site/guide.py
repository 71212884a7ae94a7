"""A folder's GUIDE.md as HTML. Raw HTML in it stays text, and the page loads nothing for it."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from annolint.errors import AnnolintError
from annolint.notes.subjects import IDENTIFIER
from annolint.site.formulas import FORMULA
from annolint.site.links import pending_link
from annolint.site.notes import join_lines
from annolint.site.page import Heading, Place, Slugs, escape, link
from annolint.site.prose import TermMarker, apply_marks, formula_marks

GUIDE_NAME = "GUIDE.md"


def _keep_formula(state: StateInline, silent: bool) -> bool:
    """Markdown would read a formula's `_` and `*` as emphasis, and drop its backslashes."""
    match = FORMULA.match(state.src, state.pos, state.posMax)
    if match:
        state.pending += "" if silent else match[0]
        state.pos = match.end()
    return bool(match)


_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_PARSER.inline.ruler.before("escape", "formula", _keep_formula)


class Guide(NamedTuple):
    title: str = ""
    lead: str = ""
    """What stands before the first section. Like `body`, HTML with pending links."""
    body: str = ""
    headings: tuple[Heading, ...] = ()
    summary: str = ""
    """The first paragraph, as plain text."""


def read_guide(path: Path) -> list[Token]:
    try:
        return _PARSER.parse(path.read_text("utf-8-sig"))
    except UnicodeDecodeError:
        raise AnnolintError(f"{path}: a guide must be saved as UTF-8") from None


class GuideWriter:
    def __init__(
        self, path: Path, origin: str, pages: Mapping[str, str], terms: TermMarker, slugs: Slugs
    ) -> None:
        """`pages` gives the site folder of each source file, guide and folder, by absolute path."""
        self._path, self._origin, self._pages = path, origin, pages
        self._terms, self._slugs = terms, slugs
        self._headings: list[Heading] = []

    def render(self) -> Guide:
        tokens, title = read_guide(self._path), ""
        if tokens and tokens[0].tag == "h1":
            title, tokens = _plain(tokens[1]), tokens[3:]
        split = next(
            (i for i, t in enumerate(tokens) if t.tag == "h2" and not t.level), len(tokens)
        )
        lead, body = "".join(self._blocks(tokens[:split])), "".join(self._blocks(tokens[split:]))
        summary = _plain(tokens[1]) if tokens and tokens[0].tag == "p" else ""
        return Guide(title, lead, body, tuple(self._headings), summary)

    def _blocks(self, tokens: Sequence[Token]) -> Iterator[str]:
        for index, token in enumerate(tokens):
            if token.type == "heading_open":
                title = _plain(tokens[index + 1])
                level = max(int(token.tag[1]), 2)
                self._headings.append(Heading(level, self._slugs.take(title.lower()), title))
                self._terms.begin_section()
                yield self._headings[-1].html
            elif token.type == "heading_close" or tokens[index - 1].type == "heading_open":
                continue
            elif token.type == "inline":
                yield from self._inline(token.children or [])
            elif token.type in ("fence", "code_block"):
                yield f"<pre><code>{escape(token.content)}</code></pre>"
            else:
                yield _tag(token)

    def _inline(self, tokens: Sequence[Token]) -> Iterator[str]:
        in_link, closing = False, ""
        anchor = self._headings[-1].anchor if self._headings else ""
        for index, token in enumerate(tokens):
            text = token.content
            if token.type == "link_open":
                href = self._href(str(token.attrs["href"]))
                in_link, closing = True, "</a>" if href else ""
                yield f'<a href="{escape(href)}">' if href else ""
            elif token.type == "link_close":
                in_link = False
                yield closing
            elif token.type == "softbreak":
                yield join_lines(tokens[index - 1].content, tokens[index + 1].content)
            elif token.type == "code_inline":
                yield f"<code>{escape(text)}</code>" if in_link else self._code(text)
            elif token.type in ("text", "image"):
                terms = () if in_link else self._terms.marks(text, anchor)
                yield apply_marks(text, [*formula_marks(text, {}), *terms])
            else:
                yield _tag(token)

    def _code(self, text: str) -> str:
        html = f"<code>{escape(text)}</code>"
        if text.endswith((".py", ".md", "/")):
            folders = (self._page(text, base) for base in self._path.parents[:3])
            folder = next((folder for folder in folders if folder is not None), None)
            return html if folder is None else link(Place(folder), self._origin, html)
        return pending_link(text, html, anywhere=True) if IDENTIFIER.fullmatch(text) else html

    def _href(self, url: str) -> str:
        """Empty for a file that is not on the site."""
        parts = urlsplit(url)
        if parts.scheme or parts.netloc or not parts.path:
            return url
        folder = self._page(unquote(parts.path), self._path.parent)
        return "" if folder is None else Place(folder, unquote(parts.fragment)).href(self._origin)

    def _page(self, name: str, base: Path) -> str | None:
        return self._pages.get(os.path.abspath(base / name))


def _plain(inline: Token) -> str:
    parts = [child.content for child in inline.children or ()]
    for index, child in enumerate(inline.children or ()):
        if child.type == "softbreak":
            parts[index] = join_lines(parts[index - 1], parts[index + 1])
    return "".join(parts)


def _tag(token: Token) -> str:
    return _PARSER.renderer.render([token], _PARSER.options, {}).strip()  # type: ignore[no-any-return]
