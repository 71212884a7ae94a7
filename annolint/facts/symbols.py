"""Finds the symbols of a formula that neither the code nor any note accounts for."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Container, Iterator
from functools import cached_property

from annolint.notes.equations import Equation, find_equations
from annolint.notes.model import Mention, Span
from annolint.notes.stance import setting_of
from annolint.source.document import Document, Note, Scope
from annolint.source.names import NameIndex

_GREEK = "α-ωΑ-Ωϵϕ"
_SUBSCRIPT = r"(?:_\{[^{}]{1,24}\}|_\([^()]{1,24}\)|_[A-Za-z0-9_]+|[0-9₀-₉ᵢⱼₖₜ]+)?"
_WORD = re.compile(
    rf"(?P<skipped>\\[A-Za-z]+|[0-9.]+[eE][-+]?[0-9]+|\.[A-Za-z_]\w*|\^\{{?T\b|[ΣΠ∑∏∂∇Δ]{_SUBSCRIPT})"
    rf"|(?P<stem>[{_GREEK}]|[A-Za-z]+)(?P<subscript>{_SUBSCRIPT})",
    re.ASCII,
)
_ONE = rf"(?:[{_GREEK}]|(?<![A-Za-z])[A-Za-z]{{1,2}}){_SUBSCRIPT}(?![A-Za-z])"
_SYMBOL = re.compile(_ONE)
_EXPLAINED = re.compile(
    rf"({_ONE}(?:[^\w\s=]{{0,2}} ?[、,，/和与] ?[$`]?{_ONE}){{0,7}})(?:\^\w|\([\w, ]{{1,12}}\)|[^\w\s=]{{0,2}}) ?"
    r"(?:分别|依次|都|均|就)?(?:对应|↔|[为是即指取]|表示|代表|来自|等于|[：:]|(?:is|are|denotes?|stands|the)\b)",
    re.ASCII,
)
_NAMED_IN_PROSE = re.compile(
    rf"(?<!(?<!充)当)(?<![设令若如即则得为是和与及以于把将对的，])(?<=[^\x00-\u33ff\uff00-\uffef]) ?({_ONE})"
    r"(?= ?(?:[^\x00-\u2fff]|$))",
    re.ASCII,
)
_OPERATION = re.compile(r"[-+*/^×·⋅√⊙⊗@∑Σ(²−]|W[a-z_]")
_INDICES = frozenset("ijklmnt")
_CONSTANTS = frozenset("eπ")
_NOTATIONS = frozenset("ONUERI")
"""Before a bracket or a power: order, distributions, expectation, reals, indicator."""
_SPELLINGS = {"epsilon": "eps", "eta": "lr", "mu": "mean", "sigma": "std"}


class Symbols:
    def __init__(self, document: Document, names: NameIndex, dims: Container[str]) -> None:
        self.document = document
        self.names = names
        self.dims = dims
        self._explained: dict[Scope, set[str]] = {}
        self._words: dict[Scope, set[str]] = {}

    def unmapped(self, note: Note) -> list[Mention]:
        formulas = [
            equation
            for equation in find_equations(note.text)
            if _is_formula(equation) and setting_of(note.text, equation.span).is_asserted
        ]
        symbols = [symbol for formula in formulas for symbol in _symbols(note.text, formula)]
        if not symbols:
            return []
        subscripts = "".join(
            symbol.name.partition("_")[2] for symbol in symbols if len(symbol.name) < 9
        )
        exempt = _INDICES | _CONSTANTS | _results(formulas, symbols)
        exempt |= set(re.findall(r"(?<![a-z])[a-z](?![a-z])", subscripts))
        # Most notes tie their own symbols, which spares reading all the others.
        exempt |= {tie.symbol for tie in note.ties} | set(_given_values(note))
        loose: dict[str, Mention] = {}
        for symbol in symbols:
            if not (symbol.name in exempt or self._is_mapped(symbol.name, note)):
                loose.setdefault(
                    symbol.name[0] if _is_indexed(symbol.name) else symbol.name, symbol
                )
        return list(loose.values())

    def _is_mapped(self, symbol: str, note: Note) -> bool:
        stem, subscript = symbol[0], symbol[1:].strip("_{}()")
        if any(tie.symbol == stem for tie in note.ties):
            return True
        explained = self._explanations(note.scope)
        if symbol in explained or stem in explained or symbol in self.dims:
            return True
        if symbol in self.document.legend or self.names.exists(symbol, note.scope):
            return True
        if any(other[0] == stem for other in explained if _is_indexed(other)) and _is_indexed(
            symbol
        ):
            return True
        words = self._code_words(note.scope)
        if not stem.isascii():
            # Unicode spells λ without its b.
            letter = unicodedata.name(unicodedata.normalize("NFKC", stem))
            spelled = "lambda" if stem in "λΛ" else letter.split()[-1].lower()
            return (stem == "σ" and note.text.count("σ(") > 0) or bool(
                {spelled, _SPELLINGS.get(spelled)} & words
            )
        if (
            _is_indexed(symbol) or (stem.islower() and len(subscript) == 1)
        ) and stem.lower() in words:
            return True
        subscript = unicodedata.normalize("NFKC", subscript).lower()
        layers = (f"{subscript}proj", f"fc{subscript}", f"linear{subscript}", f"to{subscript}")
        spellings = {
            stem.lower() + subscript.replace("_", ""),
            *((f"{subscript}dim", f"{subscript}size") if stem == "d" and subscript else ()),
            *(layers if stem in "Wb" and subscript else ()),
        }
        return not words.isdisjoint(spellings)

    def _explanations(self, scope: Scope) -> set[str]:
        """What the notes of the scope's class or function, and of the module, account for."""
        unit = _unit(scope)
        if unit not in self._explained:
            own = {name for note in self._notes.get(unit, ()) for name in _explained_in(note)}
            self._explained[unit] = own | self._explanations(unit.parent) if unit.parent else own
        return self._explained[unit]

    @cached_property
    def _notes(self) -> dict[Scope, list[Note]]:
        by_unit: dict[Scope, list[Note]] = {}
        for note in self.document.tagged_notes:
            by_unit.setdefault(_unit(note.scope), []).append(note)
        return by_unit

    def _code_words(self, scope: Scope) -> set[str]:
        """Its identifiers in lower case without underscores, and their longer parts."""
        unit = _unit(scope)
        if unit not in self._words:
            scopes = unit.walk() if unit.header else [unit]
            statements = [statement for inner in scopes for statement in inner.statements]
            found = {w.lower() for s in (unit.header, *statements) if s for w in s.syntax.words}
            parts = {part for word in found for part in re.split("[_0-9]", word) if len(part) > 1}
            self._words[unit] = parts | {word.replace("_", "") for word in found}
        return self._words[unit]


def _unit(scope: Scope) -> Scope:
    """The outermost class or function around a scope."""
    return _unit(scope.parent) if scope.parent and scope.parent.parent else scope


def _is_formula(equation: Equation) -> bool:
    if equation.terms[-1].is_numeric or equation.terms[0].text.endswith(("shape", "dtype")):
        return False
    if equation.terms[-1].text.startswith(("O(", "Θ(", "Ω(")):
        return False
    return any(_OPERATION.search(term.text) and not term.is_numeric for term in equation.terms)


def _is_indexed(symbol: str) -> bool:
    """`x`, `x_i` and `x_{t-1}` are one variable, while `W_q` and `W_k` may be two."""
    subscript = unicodedata.normalize("NFKC", symbol[1:])
    return set(re.findall("[A-Za-z]", subscript)) <= _INDICES


def _symbols(text: str, formula: Equation) -> Iterator[Mention]:
    for term in formula.terms:
        for word in _WORD.finditer(text, *term.span):
            stem, following = word["stem"], text[word.end() : word.end() + 2]
            if stem is None or (stem in _NOTATIONS and following.startswith(("(", "[", "^"))):
                continue
            if (
                stem == "x"
                and text[word.start() - 1 : word.end() + 1] == " x "
                and following[1:].isalnum()
            ):
                continue
            if len(stem) == 1 and not (stem in "aAI" and re.match(" [a-z]", following)):
                yield Mention(word[0], Span(*word.span()))
            elif len(stem) == 2 and ("W" in stem or stem in ("QK", "AV")):
                yield Mention(stem[0], Span(word.start(), word.start() + 1))
                yield Mention(word[0][1:], Span(word.start() + 1, word.end()))


def _results(formulas: list[Equation], symbols: list[Mention]) -> set[str]:
    """Left sides that need no tie: a plain result, or a step that another formula uses."""
    counts = Counter(symbol.name for symbol in symbols)
    defined = {formula.terms[0].text for formula in formulas}
    recurring = {
        formula.terms[0].text
        for formula in formulas
        if formula.terms[0].text in formula.terms[1].text
    }
    return {
        name for name in defined if name[:1] in ("y", "o", "Y", "O") or counts[name] > 1
    } - recurring


def _given_values(note: Note) -> Iterator[str]:
    for equation in find_equations(note.text):
        first, second = equation.terms[:2]
        is_defined = equation.terms[-1].is_numeric or not second.text or second.name
        if is_defined and first.name:
            yield first.name


def _explained_in(note: Note) -> Iterator[str]:
    for tie in note.ties:
        yield tie.symbol
        if tie.variable.span < tie.symbol_span:
            yield tie.variable.name  # Written the other way round, either may be the symbol.
    yield from _given_values(note)
    equations = find_equations(note.text)
    in_formulas = {index for equation in equations for index in range(*equation.span)}
    for listed in _EXPLAINED.finditer(note.text):
        # In `y=Wx+b，W对应weight`, the comma ends a formula and starts no list.
        names = _SYMBOL.finditer(note.text, *listed.span(1))
        yield from (name[0] for name in names if name.start() not in in_formulas)
    for named in _NAMED_IN_PROSE.finditer(note.text):
        yield named[1]
