"""Finding the glossary's files and laying each over those before it."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path
from typing import Any

from annolint.glossary.lookup import Glossary
from annolint.glossary.schema import did_you_mean, glossary_error, read_entries
from annolint.glossary.term import Term
from annolint.glossary.text import fold

_TOPICS = ("transformer", "deepseek", "training", "inference")


def glossary_files(extra_files: tuple[Path, ...] = ()) -> tuple[Path, ...]:
    """Every file that `load_glossary` reads, in order."""
    package = Path(__file__).parent
    in_wheel = package / "bundled"
    folder = in_wheel if in_wheel.is_dir() else package.parents[1] / "glossary"
    return (*(folder / f"{topic}.toml" for topic in _TOPICS), *extra_files)


def load_glossary(extra_files: tuple[Path, ...] = ()) -> Glossary:
    """The bundled terms as a project's files change them; parsed again only after an edit."""
    return _build(tuple((path, _read(path)) for path in glossary_files(extra_files)))


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise glossary_error(path, f"cannot be read: {error.strerror}") from None


@lru_cache(maxsize=8)
def _build(files: tuple[tuple[Path, bytes], ...]) -> Glossary:
    terms: dict[str, Term] = {}
    disabled: set[str] = set()
    for path, data in files:
        stated: dict[str, Term] = {}
        topic = path.stem
        for name, entry in read_entries(path, data).items():
            key = name.casefold()
            if key in stated:
                raise glossary_error(path, "is defined twice", name)
            if key not in terms and "zh" not in entry:
                hint = did_you_mean(name, [term.en for term in terms.values()])
                raise glossary_error(path, f"a new term needs zh, its Chinese name{hint}", name)
            if entry.pop("enabled", True):
                disabled.discard(key)
            else:
                disabled.add(key)
            stated[key] = _extend(Term(name, "", topic), entry)
            terms[key] = _extend(terms[key], entry) if key in terms else stated[key]
            _check_complete(path, terms[key])
        live = {key: term for key, term in stated.items() if key not in disabled}
        disabled |= _settle(path, live, terms)
    return Glossary(term for key, term in terms.items() if key not in disabled)


def _extend(term: Term, entry: dict[str, Any]) -> Term:
    """Lists and tables add to what the term has; other values replace it."""
    changes = dict(entry)
    for key, value in entry.items():
        if isinstance(value, list):
            changes[key] = tuple(dict.fromkeys((*getattr(term, key), *value)))
        elif isinstance(value, dict):
            changes[key] = tuple((dict(term.rewrites) | value).items())
    if term.zh and entry.get("zh", term.zh) != term.zh:
        # The inherited phrases would otherwise be fixed to the old name.
        renamed = {wrong: right.replace(term.zh, entry["zh"]) for wrong, right in term.rewrites}
        changes["rewrites"] = tuple((renamed | entry.get("rewrites", {})).items())
    return term._replace(**changes)


def _check_complete(path: Path, term: Term) -> None:
    if term.introduce and not term.abbreviation:
        raise glossary_error(path, "introduce needs an abbreviation", term.en)
    if term.short and not term.cues:
        raise glossary_error(path, "short needs cues, the names that show its sense", term.en)


def _settle(path: Path, stated: dict[str, Term], terms: dict[str, Term]) -> set[str]:
    """Let one file's word stand against earlier files; returns the terms that it supersedes.

    A clash with a bundled term is no error, or a release could break a project's glossary.
    """
    wrong = _wrong_forms(path, stated, terms)
    right = {fold(name) for term in stated.values() for name in _chinese_forms(term)}
    superseded = set()
    for key, term in terms.items():
        if key not in stated and fold(term.zh) in wrong:
            superseded.add(key)
        elif term.aliases or term.variants or term.rewrites or term.ambiguous:
            terms[key] = _yield_to(term, right, wrong, key)
    return superseded


def _chinese_forms(term: Term) -> tuple[str, ...]:
    return (term.zh, *term.aliases, *(right for _, right in term.rewrites))


def _wrong_forms(path: Path, stated: dict[str, Term], terms: dict[str, Term]) -> dict[str, str]:
    """The key of the term under which the file lists each wrong form."""
    wrong: dict[str, str] = {}
    for key, term in stated.items():
        for form in term.corrections:
            if (other := wrong.setdefault(fold(form), key)) != key:
                problem = f'"{form}" is already a variant of "{stated[other].en}"'
                raise glossary_error(path, problem, term.en)
    for key, term in stated.items():
        for name in (terms[key].zh, *_chinese_forms(term)):
            if fold(name) in wrong:
                problem = f'"{name}" is both a variant and a correct form of "{term.en}"'
                owner = stated[wrong[fold(name)]].en
                raise glossary_error(path, f"{problem}, so fixes would loop", owner)
    return wrong


def _yield_to(term: Term, right: set[str], wrong: dict[str, str], key: str) -> Term:
    """Without the forms that a file has just called right, wrong, or another term's variants."""

    def stays_wrong(form: str) -> bool:
        folded = fold(form)
        excepted = folded in map(fold, term.exceptions)
        return folded not in right and wrong.get(folded, key) == key and not excepted

    return term._replace(
        aliases=tuple(alias for alias in term.aliases if fold(alias) not in wrong),
        variants=tuple(filter(stays_wrong, term.variants)),
        ambiguous=tuple(filter(stays_wrong, term.ambiguous)),
        rewrites=tuple(pair for pair in term.rewrites if stays_wrong(pair[0])),
    )
