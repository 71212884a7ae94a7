"""Laying each glossary file over those before it."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from annolint.glossary.lookup import Glossary
from annolint.glossary.schema import read_entries, term_error
from annolint.glossary.term import Term
from annolint.glossary.text import fold
from annolint.suggestions import did_you_mean


@lru_cache(maxsize=8)
def build_glossary(files: tuple[Path, ...], _contents: tuple[bytes, ...]) -> Glossary:
    """The files' contents are the cache key."""
    layers = _Layers()
    for path in files:
        layers.add(path)
    return Glossary(term for key, term in layers.terms.items() if key not in layers.disabled)


class _Layers:
    """A later file wins a clash. Were that an error, a new bundled term could break a project."""

    def __init__(self) -> None:
        self.terms: dict[str, Term] = {}
        self.disabled: set[str] = set()
        self._seen_right: set[str] = set()
        self._seen_wrong: set[str] = set()

    def add(self, path: Path) -> None:
        stated: dict[str, Term] = {}
        topic = path.stem
        for name, entry in read_entries(path).items():
            key = name.casefold()
            if key in stated:
                raise term_error(path, name, "it is defined twice")
            if key not in self.terms and "zh" not in entry:
                hint = did_you_mean(name, (term.en for term in self.terms.values()))
                raise term_error(path, name, f"a new term needs `zh`, its Chinese name{hint}")
            if entry.pop("enabled", True):
                self.disabled.discard(key)
            else:
                self.disabled.add(key)
            own = stated[key] = Term(name, entry.pop("zh", ""), topic, **entry)
            self.terms[key] = _extend(self.terms[key], own, entry) if key in self.terms else own
            _check_complete(path, self.terms[key])
        self._settle(path, {key: own for key, own in stated.items() if key not in self.disabled})

    def _settle(self, path: Path, stated: dict[str, Term]) -> None:
        wrong = _owners_of_wrong_forms(path, stated)
        right = set()
        for key, own in stated.items():
            for name in (self.terms[key].zh, *own.aliases, *dict(own.rewrites).values()):
                right.add(folded := fold(name))
                if folded in wrong:
                    problem = f"`{name}` is both a variant and a correct form of `{own.en}`"
                    owner = stated[wrong[folded]].en
                    raise term_error(path, owner, f"{problem}, so fixes would loop")
        if wrong.keys() & self._seen_right or (right | wrong.keys()) & self._seen_wrong:
            for key, term in self.terms.items():
                if fold(term.zh) in wrong:
                    self.disabled.add(key)
                self.terms[key] = _overruled(term, key, right, wrong)
        self._seen_right |= right
        self._seen_wrong |= wrong.keys()


def _extend(old: Term, own: Term, entry: dict[str, Any]) -> Term:
    """Lists and tables add to what the term has; other values replace it."""
    zh = own.zh or old.zh
    changes: dict[str, Any] = {
        key: tuple(dict.fromkeys(getattr(old, key) + value)) if isinstance(value, tuple) else value
        for key, value in entry.items()
    }
    inherited = {wrong: right.replace(old.zh, zh) for wrong, right in old.rewrites}
    changes["rewrites"] = tuple((inherited | dict(own.rewrites)).items())
    return old._replace(zh=zh, **changes)


def _check_complete(path: Path, term: Term) -> None:
    if term.introduce and not term.abbreviation:
        raise term_error(path, term.en, "`introduce` needs an `abbreviation`")
    if term.short and not term.cues:
        raise term_error(path, term.en, "`short` needs `cues`, the names that show its sense")


def _owners_of_wrong_forms(path: Path, stated: dict[str, Term]) -> dict[str, str]:
    owners: dict[str, str] = {}
    for key, term in stated.items():
        for form in term.corrections:
            if (other := owners.setdefault(fold(form), key)) != key:
                problem = f"`{form}` is already a variant of `{stated[other].en}`"
                raise term_error(path, term.en, problem)
    return owners


def _overruled(term: Term, key: str, right: set[str], wrong: dict[str, str]) -> Term:
    """Without the forms that the latest file has put to another use."""

    def stays_wrong(form: str) -> bool:
        return fold(form) not in right and wrong.get(fold(form), key) == key

    return term._replace(
        aliases=tuple(alias for alias in term.aliases if fold(alias) not in wrong),
        variants=tuple(filter(stays_wrong, term.variants)),
        ambiguous=tuple(filter(stays_wrong, term.ambiguous)),
        rewrites=tuple(pair for pair in term.rewrites if stays_wrong(pair[0])),
    )
