"""Checks the activation or normalisation that a note names against the one in the code."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from annolint.facts.subject import Code, Stale, Subjects, spelling, with_bodies
from annolint.notes.model import Span
from annolint.notes.stance import Setting, setting_of
from annolint.notes.tags import Layer
from annolint.source.document import Note, Scope, Statement
from annolint.source.modules import CONFIG_NAME, LIBRARIES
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
_SELF_GATED = re.compile(
    r"(\w{1,30}) ?[*×·⋅] ?(?:\w{1,9}\.)?sigmoid\([^()]{0,12}\1\)|(\w{1,30}) \* \2\.sigmoid"
)
_APPROXIMATE_GELU = re.compile(r"0\.044715|1\.702|approximate|近似")
_CHOSEN_AT_RUN_TIME = re.compile(r"(?:^|[._])(?:act|activation|nonlinearity|norm_layer)(?:_|$)")
_MAX_HOPS = 3
_MAX_MENTIONS = 20


class _Mention(NamedTuple):
    function: str
    span: Span
    setting: Setting


class _Use(NamedTuple):
    word: str
    function: str


class _Reach(NamedTuple):
    """What some code uses, itself or through the definitions that it calls."""

    uses: list[_Use]
    is_in_doubt: bool


class Functions:
    def __init__(self, bindings: Bindings, subjects: Subjects) -> None:
        self.bindings = bindings
        self.subjects = subjects
        self._reaches: dict[Code, _Reach] = {}
        self.document = bindings.document
        self._uses: dict[Statement, list[_Use]] = {}
        self._unannotated: dict[Scope, set[str]] = {}

    def stale(self, note: Note) -> Iterator[Stale]:
        if note.layer not in (Layer.STRUCTURE, Layer.ALGORITHM):
            return
        if not _IN_CODE.search(note.text.lower().replace("_", "")):
            return
        found = islice(_IN_NOTE.finditer(note.text), _MAX_MENTIONS)
        every = (
            _Mention(_function(m[0]), span := Span(*m.span()), setting_of(note.text, span))
            for m in found
        )
        mentions = [mention for mention in every if mention.setting.is_asserted]
        code = self.subjects.code(note)
        asserted = [mention for mention in mentions if self._is_said_to_be_used(mention, code)]
        if code is None or not asserted or _is_rewritten(note.text):
            return
        uses, is_in_doubt = self._reach(code)
        present = {use.function for use in uses}
        # What the code uses and the note names too has not replaced anything.
        named = {mention.function for mention in mentions}
        for family in (_ACTIVATIONS, _NORMS):
            missing = [m for m in asserted if m.function in family and m.function not in present]
            others = [use for use in uses if use.function in family and use.function not in named]
            if not (missing and others) or is_in_doubt:
                continue
            if missing[0].function not in self._nearby(note):
                yield Stale(missing[0].span, others[0].word)

    def _is_said_to_be_used(self, mention: _Mention, code: Code | None) -> bool:
        clause, after = mention.setting.clause, mention.setting.after
        rest = re.split("[，。；,;]", after)[0]
        if _ELSEWHERE.search(clause + rest) or re.search(r"\) *[会则不]", rest):
            return False
        is_used = (
            after.startswith("(")
            or (_USED_BEFORE.search(clause) and _USED_AFTER.match(after))
            or (clause.rstrip().endswith(("用", "经过")) and not rest.lstrip().startswith("的"))
        )
        return bool(is_used) and not self.subjects.is_about_others(mention.setting, code)

    def _reach(self, code: Code) -> _Reach:
        if code not in self._reaches:
            reached = self._reached(code.statements)
            uses = dict.fromkeys(use for one in reached for use in self._used_by(one))
            is_in_doubt = any(map(self._hides_a_function, reached)) or any(
                _is_rewritten(self.document.code(one)) for one in reached if self._used_by(one)
            )
            self._reaches[code] = _Reach(list(uses), is_in_doubt)
        return self._reaches[code]

    def _reached(self, code: list[Statement]) -> list[Statement]:
        """The statements, and those in this file that define what they call."""
        reached = dict.fromkeys(code)
        frontier = code
        for _ in range(_MAX_HOPS):
            found = dict.fromkeys(d for statement in frontier for d in self._definitions(statement))
            frontier = [one for one in with_bodies(list(found)) if one not in reached]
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
            syntax = statement.syntax
            # In `self.relu = nn.GELU()`, only the right side says what the code does.
            attributes = {name[5:] for name in syntax.names if name.startswith("self.")}
            words = () if statement.kind == "import" else syntax.words - syntax.assigns - attributes
            self._uses[statement] = [
                _Use(word, _function(found))
                for word in sorted(words)
                for found in _IN_CODE.findall(spelling(word))
            ]
        return self._uses[statement]

    def _hides_a_function(self, statement: Statement) -> bool:
        """Whether it brings one in from another file, or chooses one at run time."""
        for name, origin in statement.syntax.imports.items():
            if not (origin.module.startswith(LIBRARIES) or CONFIG_NAME.search(name)):
                return True
        is_chosen = any(map(_CHOSEN_AT_RUN_TIME.search, statement.syntax.assigns))
        return (is_chosen or "ACT2FN" in statement.syntax.words) and not self._used_by(statement)

    def _nearby(self, note: Note) -> set[str]:
        """A formula may span the function's other statements, unless their notes cover them."""
        if note.statement and note.statement.opens:
            return set()
        if note.scope not in self._unannotated:
            others = [one for one in note.scope.statements if not _has_own_mention(one)]
            uses = (use for one in self._reached(others) for use in self._used_by(one))
            self._unannotated[note.scope] = {use.function for use in uses}
        return self._unannotated[note.scope]


def _function(word: str) -> str:
    name = spelling(word)
    return _ALIASES.get(name, name)


def _is_rewritten(text: str) -> bool:
    return bool(_SELF_GATED.search(text) or _APPROXIMATE_GELU.search(text))


def _has_own_mention(statement: Statement) -> bool:
    return any(note.layer and _IN_NOTE.search(note.text) for note in statement.notes)
