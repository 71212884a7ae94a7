"""Checks the values that a note quotes: `eps=1e-6`, `n_heads//n_groups=32//8=4`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from annolint.facts.subject import Code, Stale, Subjects
from annolint.facts.wording import is_glossed, worded_values
from annolint.notes.arithmetic import Worked, work_out
from annolint.notes.equations import Term
from annolint.notes.expressions import Lookup, Number
from annolint.notes.model import Span
from annolint.notes.numbers import read_printed
from annolint.notes.stance import Setting, setting_of
from annolint.source.configs import Preset
from annolint.source.document import Note, Statement
from annolint.source.keywords import keyword_values
from annolint.source.values import Bindings, Value, Values, as_number

_CALLERS_TRIED = 4
_MAX_AXIS = 8
_MAX_RIVALS = 32
_MAX_EPS = 1e-3
_FORMULA_SLACK = 0.3
_JUDGED_BY_RUNS = ("shape", "dtype", "device", "requires_grad")
_LITERAL = re.compile(r"True|False|true|false|None|(['\"])(?P<string>[\w.-]*)\1")
_OCCASION = re.compile(r"(?<![此这同])时(?!间)|阶段|模式|\b(?:during|at|with|for)\b", re.ASCII)
_CONSEQUENCE = re.compile(
    r"[ `]*(?:[就即便才：:]|表示|代表|意味|等价|相当|退化|对应|[关开][闭启]|[禁启]用|用于"
    r"|[可能](?!以?(?:防|避免|保证|确保))|是(?!默认|为了)|为(?!默认)"
    r"|(?:means|gives|turns|makes|reduces|recovers|(?:dis|en)ables|for|is(?! the default))\b)"
)
_DEFAULT = re.compile("默认|default")
_INFERENCE = re.compile(r"[，,]? ?(?:→|⇒|[-=]>|则|那么|得|then\b)")


class Quotes:
    def __init__(self, bindings: Bindings, subjects: Subjects) -> None:
        self.bindings = bindings
        self.subjects = subjects
        self._views: dict[tuple[str | None, int | None], _View] = {}

    def stale(self, note: Note) -> Iterator[Stale]:
        quotes = [] if note.detachment else self._quotes(note)
        reported: set[str] = set()
        for quote in quotes:
            if quote.source.text not in reported and (found := self._judge(quote, quotes)):
                reported.add(quote.source.text)
                yield found

    def _quotes(self, note: Note) -> list[_Quote]:
        worked = work_out(note.text)
        written = [pair for pair in worked.pairs if _is_quote(*pair, note)]
        if worked.mismatches:
            written = [pair for pair in written if pair not in worked.mismatches]
        worded = list(worded_values(note.text))
        if not (written or worded):
            return []
        code, pairs = self.subjects.code(note), written + worded
        places = {term.span: one.span for one in worked.equations for term in one.terms}
        quotes = [_Quote(note, code, pair, pairs, places[pair[0].span]) for pair in written]
        return quotes + [_Quote(note, code, pair, pairs, None) for pair in worded if code]

    def _judge(self, quote: _Quote, neighbours: list[_Quote]) -> Stale | None:
        preset = self._named_preset(quote)
        found = quote.against(self._view(preset, None))
        if found is None or not quote.setting.is_asserted:
            return None
        if quote.is_plain and quote.setting.is_weighed and not (quote.says_default or preset):
            return None
        if preset is None and self.subjects.is_about_others(quote.setting, quote.code):
            return None
        if not found.is_default:
            return found
        if not (preset or quote.says_default) and self._is_other_case(quote, neighbours):
            return None
        # A preset from an earlier sentence may or may not still be meant.
        nearby = (quote.setting.sentence + quote.setting.after[:30]).lower()
        if (
            preset
            and preset.name.lower() not in nearby
            and not quote.against(self._view(None, None))
        ):
            return None
        if _is_what_if(quote) and not quote.says_default:
            return None
        callers = () if quote.says_default else range(_CALLERS_TRIED)
        if not all(quote.against(self._view(preset, n)) for n in callers):
            return None
        return found._replace(preset=preset.name if preset else None)

    def _is_other_case(self, quote: _Quote, neighbours: list[_Quote]) -> bool:
        """A branch for another value, or a calculation that starts from none of the defaults."""
        block = quote.note.statement
        while block and not block.opens:
            if block.kind in ("if", "elif") and quote.name in block.syntax.words:
                return True
            block = block.parent
        view = self._view(None, None)
        premises = (one for one in neighbours[:_MAX_RIVALS] if one.is_premise)
        known = [one for one in premises if one.values_in(view)]
        return bool(known) and all(one.against(view) for one in known)

    def _named_preset(self, quote: _Quote) -> Preset | None:
        """The last one named before the quote, or else one named right after it."""
        presets = self.bindings.configs.presets
        if not presets:
            return None
        text = quote.note.text
        before = text[max(0, quote.source.span.start - 400) : quote.source.span.start]
        before = _DEFAULT.split(before)[-1] if quote.says_default else before
        aside = re.match(r"[^，。；,;(（]{0,20}[(（]([^)）]*)", quote.setting.after)
        candidates = re.findall(r"[\w.-]*\w", before, re.ASCII)[::-1]
        candidates[:0] = re.findall(r"[\w.-]*\w", aside[1], re.ASCII) if aside else []
        names = (name for word in candidates for name in (word, word.rpartition("-")[2]))
        return next((presets[name.lower()] for name in names if name.lower() in presets), None)

    def _view(self, preset: Preset | None, caller: int | None) -> _View:
        key = (preset.name if preset else None, caller)
        if key not in self._views:
            self._views[key] = _View(self.bindings, preset, caller)
        return self._views[key]


class _View(Values):
    def __init__(self, bindings: Bindings, preset: Preset | None, caller: int | None) -> None:
        super().__init__(bindings, preset, caller)
        self._passed: dict[tuple[str, Code], list[Value | None]] = {}

    def passed(self, name: str, code: Code) -> list[Value | None]:
        """The different values of a keyword. A whole table of them leaves it open."""
        if (name, code) not in self._passed:
            every = (value for one in code.statements for value in keyword_values(name, one, self))
            found = list(dict.fromkeys(every))
            self._passed[name, code] = found if len(found) <= _MAX_RIVALS else [None]
        return self._passed[name, code]


def _is_what_if(quote: _Quote) -> bool:
    """Whether it tells what a setting does at another value: `n_groups=1 就是多查询注意力`."""
    setting = quote.setting
    if _OCCASION.search(setting.sentence) or (quote.name and _CONSEQUENCE.match(setting.predicate)):
        return True
    return setting.clause.rstrip().endswith("取") and not setting.after.lstrip().startswith("个")


def _is_quote(source: Term, stated: Term, note: Note) -> bool:
    if source.expression is None or source.is_numeric or source.text.endswith(_JUDGED_BY_RUNS):
        return False
    if stated.is_numeric or read_printed(stated, note.text):
        return True
    is_defined_here = note.statement is not None and _assigns(note.statement, source.text)
    is_formula = is_defined_here and stated.expression is not None and not stated.is_approximate
    return source.name is not None and (is_formula or _LITERAL.fullmatch(stated.text) is not None)


def _assigns(statement: Statement, name: str) -> bool:
    return not statement.syntax.assigns.isdisjoint((name, f"self.{name}"))


class _Quote:
    """One `name=value` or `formula=value` of a note."""

    def __init__(
        self,
        note: Note,
        code: Code | None,
        pair: tuple[Term, Term],
        pairs: list[tuple[Term, Term]],
        equation: Span | None,
    ) -> None:
        self.note, self.code, self.pairs = note, code, pairs
        self.source, self.stated = source, stated = pair
        self.span = Span(source.span.start, max(source.span.end, stated.span.end))
        self.equation = equation
        """None if the value is given in words."""
        is_eps = source.text in ("ε", "ϵ") and 0 < (stated.number or 0) < _MAX_EPS
        self.name = "eps" if is_eps else source.name

    @property
    def worked(self) -> Worked:
        return work_out(self.note.text)

    @cached_property
    def setting(self) -> Setting:
        return setting_of(self.note.text, self.equation or self.span)

    @cached_property
    def says_default(self) -> bool:
        if not _DEFAULT.search(self.note.text):
            return False
        own = self.note.text[slice(*self.span)]
        return bool(_DEFAULT.search(self.setting.clause + own + self.setting.after[:12]))

    @property
    def is_plain(self) -> bool:
        """A name and a value, with no calculation."""
        is_whole = self.equation in (None, self.span)
        return is_whole and self.name is not None and "/" not in self.stated.text

    @property
    def is_premise(self) -> bool:
        return self.stated.is_numeric and _INFERENCE.match(self.setting.predicate) is not None

    def against(self, values: _View) -> Stale | None:
        """None if the code agrees, or does not say."""
        known = self.values_in(values)
        if known is None:
            return self._against_formula(values)
        # A contrast gives a name several values, and is right if one of them is.
        rivals = [
            other
            for name, other in self.pairs
            if name.text == self.source.text and other.is_numeric == self.stated.is_numeric
        ]
        if not known or any(self._matches(one, rival, values) for one in known for rival in rivals):
            return None
        is_switch = known[0].is_default and as_number(known[0].constant) is None
        if is_switch and not self.says_default:
            return None
        return Stale(self.span, f"{self.name}={known[0].constant!r}", known[0].is_default)

    def values_in(self, values: _View) -> list[Value] | None:
        """Empty if the code leaves the value open, None if it has no such name."""
        name, code, number = self.name, self.code, self.stated.number
        if name is None:
            return None
        # Words are looser than an equation, so they must sit on the statement that they mean.
        if code and self.equation is None and len(code.statements) > 1 and name == "bias":
            return []
        passed = values.passed(name, code) if code else []
        if code and is_glossed(self.source, self.note.text):
            # The word may mean a value before or after a calculation, so only a literal counts.
            written = [one for one in passed if one and one.constant in code.literals]
            return written if len(written) == len(passed) and number not in code.literals else []
        # `dim` names an axis as often as a width.
        is_axis = name == "dim" and (number or 0) <= _MAX_AXIS
        if code and passed and (is_axis or name != "dim"):
            known = [value for value in passed if value]
            overrides_default = self.says_default and name in code.words
            is_open = overrides_default and not any(value.is_default for value in known)
            if is_open or len(known) < len(passed) or (is_axis and self._recounts(known)):
                return []
            own = values.mentioned(name, self.note.scope) if code.statement.opens else None
            return [*known, own] if own else known
        if code and self.equation is None and name not in code.words:
            return []
        if not (code and name.removeprefix("self.") in code.assigns):
            # A lone letter is a formula's symbol, and its value an example.
            if len(name) == 1:
                return None
            if is_axis or (code and number in code.literals and number not in (0, 1, 2)):
                return []
        own = values.mentioned(name, self.note.scope)
        return [own] if own else None

    def _recounts(self, axes: list[Value]) -> bool:
        """Whether prose counts from the front an axis that the code counts from the end."""
        is_call = re.search(r"\w\([^()]*$", self.setting.sentence, re.ASCII)
        from_end = any((as_number(axis.constant) or 0) < 0 for axis in axes)
        return from_end and (self.stated.number or 0) > 0 and not is_call

    def _matches(self, value: Value, stated: Term, values: Values) -> bool:
        number = as_number(value.constant)
        if literal := _LITERAL.fullmatch(stated.text):
            written = literal["string"] or literal[0].capitalize()
            return str(value.constant) == written or number is not None
        if number is None:
            return True
        printed = read_printed(stated, self.note.text)
        if stated.expression and stated.expression.names and not printed:
            # A formula may leave out the code's rounding, as `8×dim/3` does a multiple of 256.
            result = stated.expression.evaluate(self._lookup(values, {}))
            return result is None or math.isclose(number, result, rel_tol=_FORMULA_SLACK)
        # A setting such as 0.15 is quoted exactly; only a computed value may be rounded.
        is_setting = isinstance(number, float) and number == float(f"{number:.3g}")
        if is_setting and printed and len(printed.units) == 1 and not stated.is_approximate:
            return math.isclose(number, printed.value)
        return self.worked.agrees(number, stated)

    def _lookup(self, values: Values, used: dict[str, Value]) -> Lookup:
        """Resolves a formula's names through the note's ties, and records them in `used`."""
        ties = {tie.symbol: tie.variable.name for tie in self.note.ties}

        def lookup(name: str) -> Number | None:
            variable = ties.get(name, name)
            is_symbol = len(variable) == 1 and name not in ties
            value = None if is_symbol else values.mentioned(variable, self.note.scope)
            if value is None or as_number(value.constant) is None:
                return None
            used[variable] = value
            return as_number(value.constant)

        return lookup

    def _against_formula(self, values: Values) -> Stale | None:
        if self.equation is None:
            return None
        used: dict[str, Value] = {}
        lookup = self._lookup(values, used)
        wrong = self.worked.mismatch(self.source, self.stated, lookup)
        if not (wrong or self._has_stale_operand(lookup)) or not used:
            return None
        actual = ", ".join(f"{name}={value.constant!r}" for name, value in used.items())
        if wrong:
            actual += f" → {wrong.actual}"
        return Stale(self.span, actual, any(value.is_default for value in used.values()))

    def _has_stale_operand(self, lookup: Lookup) -> bool:
        """`a//b=32//8` is stale at 64 and 16, though the quotient is still right."""
        if self.source.expression is None or self.stated.expression is None:
            return False
        named, filled = self.source.expression.program, self.stated.expression.program
        if len(named) != len(filled) or len(named) < 3 or self.stated.expression.names:
            return False
        if any(name in self.worked.values for name in self.source.expression.names):
            return False
        steps = [lookup(step) if isinstance(step, str) else step for step in named]
        is_exact = all(step is not None and not isinstance(step, float) for step in steps)
        same_form = all(a == b for a, b in zip(steps, filled, strict=True) if isinstance(a, tuple))
        return is_exact and same_form and Counter(steps) != Counter(filled)
