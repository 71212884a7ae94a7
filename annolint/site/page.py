"""Pages, their addresses, and the escaping that keeps users' text literal."""

from __future__ import annotations

import json
import posixpath
import re
from typing import NamedTuple
from urllib.parse import quote

GLOSSARY = "glossary"
ASSETS = "assets"
STYLESHEET = f"{ASSETS}/annolint.css"
SCRIPT = f"{ASSETS}/annolint.js"

# Markdown rewrites tabs and line starts even in raw HTML, and template plugins read braces.
_ENTITIES = {ord(char): f"&#{ord(char)};" for char in "'{`\n\t"}
_ENTITIES |= str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})
_CONTROLS = {code: chr(0x2400 + code) for code in range(0x20)} | {ord("\f"): " "}
# Direction overrides would show code in another order than it runs; surrogates cannot be saved.
_UNSHOWABLE = dict.fromkeys(
    [*range(0x202A, 0x202F), *range(0x2066, 0x206A), *range(0xD800, 0xE000), 0xFFFE, 0xFFFF],
    "\ufffd",
)
_ESCAPES = _CONTROLS | _UNSHOWABLE | _ENTITIES


def escape(text: str) -> str:
    """Safe as content and in a quoted attribute. The result holds no control character."""
    return text.translate(_ESCAPES)


class Place(NamedTuple):
    """Every page is the index of its own folder, so links hold under any builder's URL style."""

    folder: str
    anchor: str = ""

    def href(self, origin: str) -> str:
        fragment = f"#{quote(self.anchor)}" if self.anchor else ""
        if origin == self.folder and fragment:
            return fragment
        return relative_url(posixpath.join(self.folder, "index.html"), origin) + fragment


def relative_url(path: str, origin: str) -> str:
    return quote(posixpath.relpath(f"/{path}", f"/{origin}"))


def link(place: Place, origin: str, html: str) -> str:
    return f'<a href="{place.href(origin)}">{html}</a>'


class Slugs:
    """Names fit for a URL that stay distinct, also where the file system ignores case."""

    def __init__(self, *reserved: str) -> None:
        self._uses = dict.fromkeys(reserved, 1)

    def take(self, name: str, prefix: str = "") -> str:
        slug = stem = prefix + (re.sub(r"\W+", "-", name[:60]).strip("-") or "_")
        while slug.casefold() in self._uses:
            self._uses[stem.casefold()] += 1
            slug = f"{stem}-{self._uses[stem.casefold()]}"
        self._uses[slug.casefold()] = 1
        return slug


class Heading(NamedTuple):
    level: int
    anchor: str
    title: str

    @property
    def html(self) -> str:
        return f'<h{self.level} id="{self.anchor}">{escape(self.title)}</h{self.level}>'


class Page(NamedTuple):
    folder: str
    title: str
    html: str
    """One element with no blank line in it, which Markdown passes through untouched."""
    headings: tuple[Heading, ...] = ()

    @property
    def uri(self) -> str:
        return posixpath.join(self.folder, "index.md")

    @property
    def front_matter(self) -> str:
        # Themes print a title as HTML.
        return f"---\ntitle: {json.dumps(escape(self.title), ensure_ascii=False)}\n---\n\n"

    @property
    def markdown(self) -> str:
        """The page for a builder that knows nothing of annolint: it loads its own assets."""
        stylesheet, script = (relative_url(path, self.folder) for path in (STYLESHEET, SCRIPT))
        return (
            f'{self.front_matter}<div>\n<link rel="stylesheet" href="{stylesheet}">\n'
            f'{self.html}\n<script src="{script}"></script>\n</div>\n'
        )


def frame(kind: str, title: str, *parts: str) -> str:
    heading = f'<h1 id="top">{escape(title)}</h1>'
    opening = f'<div class="al-page al-{kind}" lang="zh">'
    return "\n".join([opening, heading, *filter(None, parts), "</div>"])


def table(head: list[str], rows: list[list[str]]) -> str:
    """Cells are HTML."""
    header = "".join(f"<th>{cell}</th>" for cell in head)
    body = "".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f"<table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
