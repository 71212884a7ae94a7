"""Checks the activation or normalisation that a note names against the one in the code."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from annolint.facts.subject import Stale, described, is_about_others, spelling, with_bodies
from annolint.notes.model import Span
from annolint.notes.stance import setting_of
from annolint.notes.tags import Layer
from annolint.source.document import Note, Scope, Statement
from annolint.source.values import Bindings

_ACTIVATIONS = [
    "leakyrelu",
    "relu",
    "gelu",
    "silu",
    "sigmoid",
    "tanh",
    "softmax",
    "softplus",
    "mish",
]
_NORMS = ["layernorm", "rmsnorm", "batchnorm", "groupnorm", "instancenorm"]
_ALIASES = {
    "swish": "silu", "swiglu": "silu", "geglu": "gelu", "reglu": "relu",
    "crossentropy": "softmax", "scaleddotproductattention": "softmax",
}  # fmt: skip
_IN_CODE = re.compile("|".join([*_ACTIVATIONS, *_NORMS, *_ALIASES]))
_IN_NOTE = re.compile(
    r"(?<![A-Za-z0-9_])(?:leaky_?relu|[rg]elu|silu|sigmoid|tanh|soft(?:max|plus)|mish|swish"
    r"|(?:swi|ge|re)glu|(?:layer|rms|batch|group|instance)_?norm)(?![A-Za-z0-9_])",
    re.IGNORECASE,
)
_USED_BEFORE = re.compile(
    r"(?:[用过经做取接是为的→+：:]|->|\b(?:apply|applies|uses?|with|then)|^) *$"
)
_USED_AFTER = re.compile(
    r" *(?:激活|门控|归一化|前馈|[把将]|得到|[→+，。；）,.;)]|->|$|activation)"
)
_ELSEWHERE = re.compile(
    r"[之以][前后]|[前后]面|随后|稍后|留给|交给|已经?|上游|下游|调用方|\b(?:before|after|later)\b"
)
# One function written with another: x·sigmoid(x), and the two approximations of GELU.
_SELF_GATED = re.compile(r"(\w+) ?[*×·⋅] ?(?:\w+\.)?sigmoid\([^()]{0,12}\1\)|(\w+) \* \2\.sigmoid")
_APPROXIMATE_GELU = re.compile(r"0\.044715|1\.702|approximate|近似")
_LIBRARIES = ("torch", "math", "einops", "numpy", "typing", "dataclasses", "__future__")
_MAX_HOPS = 3


class _Use(NamedTuple):
    word: str
    function: str


class Functions:
    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self.document = bindings.document
        self._uses: dict[Statement, list[_Use]] = {}

    def stale(self, note: Note) -> Iterator[Stale]:
        if note.layer not in (Layer.STRUCTURE, Layer.ALGORITHM):
            return
        mentions = list(_IN_NOTE.finditer(note.text))
        code = described(note) if mentions else []
        asserted = [mention for mention in mentions[:20] if self._is_asserted(mention, note, code)]
        if not asserted:
            return
        reached = self._reached(code)
        uses = [use for statement in reached for use in self._used_by(statement)]
        for family in (_ACTIVATIONS, _NORMS):
            said = [mention for mention in asserted if _function(mention[0]) in family]
            used = [use for use in uses if use.function in family]
            if not (said and used) or self._is_opaque(reached):
                continue
            # A function that the code uses and the note accounts for is no replacement.
            named = {
                _function(m[0])
                for m in mentions
                if setting_of(note.text, Span(*m.span())).is_asserted
            }
            present = {use.function for use in used} | self._nearby(note, code)
            others = [use for use in used if use.function not in named]
            missing = [mention for mention in said if _function(mention[0]) not in present]
            if missing and others and not self._is_spelled_out(note, reached):
                yield Stale(Span(*missing[0].span()), others[0].word)

    def _is_asserted(self, mention: re.Match[str], note: Note, code: list[Statement]) -> bool:
        setting = setting_of(note.text, Span(*mention.span()))
        if not setting.is_asserted or is_about_others(setting, self.document, code):
            return False
        rest = re.split("[，。；,;]", setting.after)[0]
        if _ELSEWHERE.search(setting.clause + rest) or re.search(r"\) *(?:会|则|不)", rest):
            return False
        if setting.after.startswith("("):
            return True
        return bool(_USED_BEFORE.search(setting.clause) and _USED_AFTER.match(setting.after)) or (
            setting.clause.rstrip().endswith(("用", "经过")) and not rest.lstrip().startswith("的")
        )

    def _reached(self, code: list[Statement]) -> list[Statement]:
        """The statements, and those in this file that define what they call."""
        reached = dict.fromkeys(code)
        frontier = code
        for _ in range(_MAX_HOPS):
            found = [d for statement in frontier for d in self._definitions(statement)]
            frontier = [statement for statement in with_bodies(found) if statement not in reached]
            reached |= dict.fromkeys(frontier)
        return list(reached)

    def _definitions(self, statement: Statement) -> Iterator[Statement]:
        owner = statement.scope.enclosing_class
        for name in sorted(statement.syntax.names - statement.syntax.assigns):
            if owner and name.startswith("self."):
                yield from self.bindings.members(name.removeprefix("self."), owner)
            elif not _IN_CODE.search(spelling(name)):
                yield from self.bindings.assigning(name, self.document.module)

    def _used_by(self, statement: Statement) -> list[_Use]:
        if statement not in self._uses:
            # The names of what it defines say what the author meant, not what the code does.
            labels = {
                name.removeprefix("self.")
                for name in statement.syntax.names
                if name.startswith("self.") or name in statement.syntax.assigns
            }
            words = sorted(statement.syntax.words - labels)
            self._uses[statement] = [
                _Use(word, _function(found))
                for word in words
                for found in _IN_CODE.findall(spelling(word))
                if statement.kind != "import"
            ]
        return self._uses[statement]

    def _is_opaque(self, reached: list[Statement]) -> bool:
        """Whether it calls something from another file, or an activation chosen at run time."""
        for statement in reached:
            imported = statement.syntax.imports.items()
            if any(
                not origin.module.startswith(_LIBRARIES) and not re.search("Config|Args", name)
                for name, origin in imported
            ):
                return True
            words = statement.syntax.words
            if (
                statement.kind == "assign"
                and not self._used_by(statement)
                and any(_is_activation_name(word) for word in words)
                and _defines_attribute(statement)
            ):
                return True
        return False

    def _nearby(self, note: Note, code: list[Statement]) -> set[str]:
        """A formula may span the function's other statements, unless their notes cover them."""
        scope: Scope = note.scope
        if note.statement and note.statement.opens:
            return set()
        others = [s for s in scope.statements if s not in code and not _has_own_mention(s)]
        return {use.function for one in self._reached(others) for use in self._used_by(one)}

    def _is_spelled_out(self, note: Note, reached: Iterable[Statement]) -> bool:
        texts = [note.text, *(self.document.code(s) for s in reached if self._used_by(s))]
        return any(
            _SELF_GATED.search(text[:2000]) or _APPROXIMATE_GELU.search(text) for text in texts
        )


def _function(word: str) -> str:
    name = spelling(word)
    return _ALIASES.get(name, name)


def _is_activation_name(word: str) -> bool:
    return (
        re.search(r"(?:^|_)(?:act|activation|nonlinearity|norm_layer)(?:_|$|2)", word.lower())
        is not None
    )


def _defines_attribute(statement: Statement) -> bool:
    return any(name.startswith("self.") for name in statement.syntax.assigns)


def _has_own_mention(statement: Statement) -> bool:
    return any(note.layer and _IN_NOTE.search(note.text) for note in statement.notes)
