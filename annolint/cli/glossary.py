"""`annolint glossary`."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable, Iterator

from annolint.cli.terminal import printable, write_json, write_utf8
from annolint.glossary import Glossary, Term, load_glossary
from annolint.glossary.text import fold
from annolint.settings import SettingsFinder

# What codespell takes for one word; it can match nothing else.
_CODESPELL_WORD = r"[\w'-]+"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "query", nargs="*", metavar="QUERY", help="part of a name, variant or definition"
    )
    parser.add_argument(
        "--format",
        choices=("text", "json", "codespell"),
        default="text",
        help="codespell writes a dictionary for `codespell -D` (default: text)",
    )


def run(args: argparse.Namespace) -> int:
    glossary = load_glossary(SettingsFinder().for_folder().glossary_files)
    query = " ".join(args.query)
    terms = glossary.search(query) if query else glossary.terms
    if args.format == "json":
        write_json({"terms": [t._asdict() | {"rewrites": dict(t.rewrites)} for t in terms]})
    elif args.format == "codespell":
        write_utf8("".join(_codespell_lines(glossary, terms)))
    elif terms:
        print("\n\n".join(map(_as_text, terms)))
    if not terms:
        print(f"No term matches `{printable(query)}`.", file=sys.stderr)
    return 0 if terms else 1


def _as_text(term: Term) -> str:
    names = dict.fromkeys(filter(None, (term.zh, term.en, term.abbreviation)))
    heading = "  ".join(names) + (" (spell out once in each file)" if term.introduce else "")
    wrong = [
        form if right in (None, term.zh) else f"{form} (write {right})"
        for form, right in term.corrections.items()
    ]
    wrong += (f"{word} (beside {', '.join(term.cues)})" for word in term.short)
    details = [term.definition]
    details += (
        f"{label}: {', '.join(forms)}"
        for label, forms in (("also", term.aliases), ("wrong", wrong))
        if forms
    )
    return "\n  ".join(printable(line) for line in (heading, *details) if line)


def _codespell_lines(glossary: Glossary, terms: Iterable[Term]) -> Iterator[str]:
    """Only forms that are wrong on their own, as codespell knows no cues and no exceptions."""
    for term in terms:
        for wrong, right in term.corrections.items():
            word = fold(wrong)
            if re.fullmatch(_CODESPELL_WORD, word) and glossary.find_wrong(word):
                suggestion = (right or term.zh).replace("->", "→")
                # A trailing comma makes codespell report the word without rewriting it.
                yield f"{word}->{suggestion}{'' if right and ',' not in right else ','}\n"
