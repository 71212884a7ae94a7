from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from annolint.context import Context
from annolint.errors import AnnolintError
from annolint.glossary.text import Haystack
from annolint.language import Text
from annolint.notes.model import Span
from annolint.notes.writing import narrow
from annolint.rules.base import Problem, Rule

_MESSAGE = Text(
    "`{word}` is misspelled; did you mean {fixes}?", "`{word}` 拼写有误，是否想写 {fixes}？"
)
_HELP = Text(
    "Correct it, or add it to the `known-words` setting.", "请改正，或把它加入 `known-words` 设置。"
)
_MISSING = "the rule `misspelling` (AL303) needs codespell; install it with `pip install codespell`"
# codespell's own defaults, "clear" and "rare".
_DICTIONARIES = ("dictionary.txt", "dictionary_rare.txt")
_WORD = r"[a-z]+(?:'[a-z]+)*"
_SHORTEST_WORD = 3
_LONGEST_ACRONYM = 4


def check(context: Context) -> Iterator[Problem]:
    package = _find_codespell()
    context.depend_on(package / "_version.py")
    typos = _read_typos(package)
    known: set[str] | None = None
    for note in context.document.notes:
        for span, word in _find_typos(note.text, typos):
            if known is None:
                identifiers = context.names.words(context.document.module)
                known = {name.lower() for name in (*identifiers, *context.settings.known_words)}
            if word not in known:
                message = _MESSAGE.format(word=note.text[slice(*span)], fixes=_fixes(typos[word]))
                yield Problem(note.range(span), message, _HELP, note)


def _find_codespell() -> Path:
    try:
        import codespell_lib
    except ImportError:
        raise AnnolintError(_MISSING) from None
    return Path(codespell_lib.__file__).parent


@cache
def _read_typos(package: Path) -> dict[str, str]:
    """codespell's `main` only prints, with no columns, so we read its installed word lists."""
    texts = ((package / "data" / name).read_text("utf-8") for name in _DICTIONARIES)
    return dict(line.partition("->")[::2] for text in texts for line in text.lower().splitlines())


def _find_typos(text: str, typos: dict[str, str]) -> Iterator[tuple[Span, str]]:
    haystack = Haystack(text.replace("’", "'"))
    for match in re.finditer(_WORD, haystack.folded):
        word, place = match[0], Span(*match.span())
        if word in typos and len(word) >= _SHORTEST_WORD and haystack.is_prose(place):
            span = haystack.locate(place)
            is_folder = text[span.start - 1 : span.start] == text[span.end : span.end + 1] == "/"
            if not is_folder and _is_plain_word(narrow(text[slice(*span)])):
                yield span, word


def _is_plain_word(written: str) -> bool:
    """Neither camelCase nor an acronym."""
    return written[1:].islower() or (written.isupper() and len(written) > _LONGEST_ACRONYM)


def _fixes(entry: str) -> str:
    """An entry is `fix`, or `fix, fix,` with an optional reason after the last comma."""
    choices = entry.rpartition(",")[0] or entry
    return " / ".join(f"`{choice.strip()}`" for choice in choices.split(","))


RULE = Rule(
    code="AL303",
    name="misspelling",
    summary="A comment has an English typo, perhaps inside a Chinese sentence.",
    doc="""
    codespell reads `这里recieve数据` as one word and lets it pass. This rule looks up each English
    word of a comment in codespell's default dictionaries. It leaves alone the file's own
    identifiers, `snake_case` and `camelCase` names, short acronyms, words of two letters, URLs,
    folders in a path, text in backticks, and the words in the `known-words` setting.

    It needs codespell (the `codespell` extra), and `extend-select = ["misspelling"]`.
    """,
    bad="""
    batch = queue.get()  # 这里recieve数据
    """,
    good="""
    batch = queue.get()  # 这里receive数据
    """,
    check=check,
    default=False,
)
