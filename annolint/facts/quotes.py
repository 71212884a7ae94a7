"""Checks the values that a note quotes: `eps=1e-6`, `n_heads//n_groups=32//8=4`."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Iterator

from annolint.facts.subject import Stale, described, is_about_others
from annolint.notes.arithmetic import Worked
from annolint.notes.equations import Term
from annolint.notes.expressions import Lookup, Number
from annolint.notes.model import Span
from annolint.notes.numbers import read_printed
from annolint.notes.stance import Setting, setting_of
from annolint.source.configs import Preset
from annolint.source.document import Note, Statement
from annolint.source.keywords import keyword_values, literals
from annolint.source.values import Bindings, Value, Values, as_number

_CALLERS_TRIED = 4
_MAX_AXIS = 8
_FORMULA_SLACK = 0.3
_JUDGED_BY_RUNS = ("shape", "dtype", "device", "requires_grad")
_LITERAL = re.compile(r"True|False|None|(['\"])(?P<string>[\w.-]*)\1")
_OCCASION = re.compile(r"(?<![此这同])时(?!间)|阶段|模式|\b(?:during|at|with|for)\b", re.ASCII)
_CONSEQUENCE = re.compile(
    r"[ `]*(?:[就即便才可能：:]|表示|代表|意味|等价|相当|退化|对应|[关开][闭启]|[禁启]用|用于|是(?!默认)|为(?!默认)"
    r"|(?:means|gives|turns|makes|reduces|recovers|(?:dis|en)ables|for|is(?! the default))\b)"
)


class Quotes:
    def __init__(self, bindings: Bindings) -> None:
        self.bindings = bindings
        self._views: dict[tuple[str | None, int | None], Values] = {}

    def stale(self, note: Note) -> Iterator[Stale]:
        worked = Worked(note.text)
        pairs = [pair for pair in worked.pairs() if _is_quote(*pair, note)]
        if not pairs:
            return
        ends = {
            term.span: equation.span for equation in worked.equations for term in equation.terms
        }
        reported: set[str] = set()
        for source, stated in pairs:
            if source.text in reported:
                continue
            rivals = [
                other
                for name, other in pairs
                if name.text == source.text and other.is_numeric == stated.is_numeric
            ]
            setting = setting_of(note.text, ends[source.span])
            if note.detachment or not setting.is_asserted or worked.mismatch(source, stated):
                continue
            if found := self._judge(_Quote(note, worked, source, stated, rivals, setting)):
                reported.add(source.text)
                yield found

    def _judge(self, quote: _Quote) -> Stale | None:
        preset = self._named_preset(quote)
        found = quote.against(self._view(preset, None))
        if found is None:
            return None
        if preset is None and is_about_others(quote.setting, self.bindings.document, quote.code):
            return None
        if not found.is_default:
            return found
        # A preset from an earlier sentence may or may not still be meant.
        nearby = (quote.setting.sentence + quote.setting.after[:30]).lower()
        if (
            preset
            and preset.name.lower() not in nearby
            and not quote.against(self._view(None, None))
        ):
            return None
        if _is_what_if(quote.setting) and not quote.says_default:
            return None
        callers = () if quote.says_default else range(_CALLERS_TRIED)
        if not all(quote.against(self._view(preset, n)) for n in callers):
            return None
        return found._replace(preset=preset.name if preset else None)

    def _named_preset(self, quote: _Quote) -> Preset | None:
        """The last one named before the quote, or else one named right after it."""
        text = quote.note.text
        before = text[max(0, quote.source.span.start - 400) : quote.source.span.start]
        before = re.split("默认|default", before)[-1] if quote.says_default else before
        aside = re.match(r"[^，。；,;(（]{0,20}[(（]([^)）]*)", quote.setting.after)
        candidates = re.findall(r"[\w.-]*\w", before, re.ASCII)[::-1]
        candidates[:0] = re.findall(r"[\w.-]*\w", aside[1], re.ASCII) if aside else []
        presets = self.bindings.configs.presets if candidates else {}
        names = (name for word in candidates for name in (word, word.rpartition("-")[2]))
        return next((presets[name.lower()] for name in names if name.lower() in presets), None)

    def _view(self, preset: Preset | None, caller: int | None) -> Values:
        key = (preset.name if preset else None, caller)
        if key not in self._views:
            self._views[key] = Values(self.bindings, preset, caller)
        return self._views[key]


def _is_what_if(setting: Setting) -> bool:
    """Whether it tells what a setting does at another value: `n_groups=1 就是多查询注意力`."""
    if _OCCASION.search(setting.sentence) or _CONSEQUENCE.match(setting.after):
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
        worked: Worked,
        source: Term,
        stated: Term,
        rivals: list[Term],
        setting: Setting,
    ) -> None:
        self.note, self.worked, self.setting = note, worked, setting
        self.source, self.stated = source, stated
        self.rivals = rivals
        """Every value that the note gives the same name; a contrast is right if one of them is."""
        self.code = described(note)
        self.span = Span(source.span.start, stated.span.end)
        self.says_default = bool(re.search("默认|default", setting.clause + setting.after[:12]))

    def against(self, values: Values) -> Stale | None:
        """None if the code agrees, or does not say."""
        name = self.source.name
        if name and (known := self._values_of(name, values)) is not None:
            if not known or any(
                self._matches(value, rival, values) for value in known for rival in self.rivals
            ):
                return None
            is_switch = known[0].is_default and as_number(known[0].constant) is None
            if is_switch and not self.says_default:
                return None
            return Stale(self.span, f"{name}={known[0].constant!r}", known[0].is_default)
        return self._against_formula(values)

    def _values_of(self, name: str, values: Values) -> list[Value] | None:
        """Empty if the code leaves the value open, None if it has no such name."""
        passed = [value for one in self.code for value in keyword_values(name, one, values)]
        # `dim` names an axis as often as a width.
        is_axis = name == "dim" and (self.stated.number or 0) <= _MAX_AXIS
        if passed and (is_axis or name != "dim"):
            known = [value for value in passed if value]
            overrides_default = self.says_default and any(name in s.syntax.words for s in self.code)
            is_open = overrides_default and not any(value.is_default for value in known)
            return [] if is_open or len(known) < len(passed) else known
        if not any(_assigns(one, name) for one in self.code):
            # A lone letter is a formula's symbol, and its value an example.
            if len(name) == 1:
                return None
            is_inline = len(self.code) == 1 and self.stated.number in literals(self.code[0])
            if is_axis or (is_inline and self.stated.number not in (0, 1, 2)):
                return []
        own = values.mentioned(name, self.note.scope)
        return [own] if own else None

    def _matches(self, value: Value, stated: Term, values: Values) -> bool:
        number = as_number(value.constant)
        if literal := _LITERAL.fullmatch(stated.text):
            return str(value.constant) == (literal["string"] or literal[0]) or number is not None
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
