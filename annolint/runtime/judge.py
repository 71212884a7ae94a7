"""The recorder behind `verify`: judges each execution of each check."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator, Sequence, Sized
from functools import cached_property, partial
from typing import NamedTuple

from annolint.runtime import conditions
from annolint.runtime.agreement import FreeNames, Numbers
from annolint.runtime.calls import Call
from annolint.runtime.checks import (
    MAX_SAMPLES,
    Aspect,
    Check,
    Counterexample,
    Evidence,
    Excuse,
    Gap,
    Sample,
)
from annolint.runtime.compare import Comparison, compare, known_sizes
from annolint.runtime.objects import facts_of, is_a
from annolint.runtime.plan import Hit, Point, Probe, Recorder, Shortcut
from annolint.runtime.scope import Legend, Scope
from annolint.runtime.subjects import find_tensors
from annolint.runtime.tape import Bypass, Memo, Tape, Term

EVIDENCE = "evidence"
"""Journal topic, keyed by path and the check's index in its file."""
EXECUTIONS = "executions"

Effect = FreeNames | Numbers


class FileChecks(NamedTuple):
    legend: Legend
    checks: Sequence[Check]
    resets: Sequence[tuple[Point, int]] = ()
    """Where a group forgets the sizes of its free names."""


class Judge(Recorder):
    def __init__(self, files: dict[str, FileChecks]) -> None:
        self.files = files
        self.stations: list[_Station] = []

    def probes(self, path: str) -> Iterator[tuple[Point, Probe]]:
        legend, checks, resets = self.files.get(path, FileChecks({}, ()))
        for point, group in resets:
            yield point, partial(_reset, group)
        by_point: dict[Point, list[_Case]] = {}
        for index, check in enumerate(checks):
            by_point.setdefault(check.subject.point, []).append(_Case(self, (path, index), check))
        for point, cases in by_point.items():
            station = _Station(cases, legend)
            self.stations.append(station)
            yield point, station.hit

    def forked(self) -> None:
        for station in self.stations:
            station.executions = 0

    def finish(self) -> None:
        counts = {case.key: s.executions for s in self.stations for case in s.cases}
        self.journal.write(EXECUTIONS, None, counts)


def _reset(group: int, call: Call, value: object) -> None:
    call.state.pop(group, None)


class _Station(Memo[tuple[Effect, ...]]):
    """The checks at one point."""

    __slots__ = ("bypassed", "cases", "executions", "legend", "slow_hits")

    def __init__(self, cases: list[_Case], legend: Legend) -> None:
        self.cases, self.legend = cases, legend
        self.executions = self.slow_hits = 0
        self.bypassed: object = None
        super().__init__(self._judge)

    def hit(self, call: Call, value: object) -> Shortcut | None:
        self.executions += 1
        effects = self.latest(call, value)
        if effects is None:
            effects = self.search(call, value)
        elif not effects and self.latest is not self.bypassed:
            self.slow_hits += 1
            # Once the news has stopped, and ever more rarely if the route keeps changing.
            if self.slow_hits > 2 and self.slow_hits.bit_count() == 1:
                return self._shortcut
        for effect in effects:
            effect(call)
        return None

    def _shortcut(self, thread: threading.local, fallback: Hit) -> Hit:
        self.bypassed = self.latest
        count = Term("{}.executions += 1", (self,))
        return self.bypass(Bypass(Term("{}.top[0]", (thread,)), count, fallback))

    def _judge(self, tape: Tape) -> tuple[Effect, ...]:
        self.slow_hits = 0
        execution = _Execution(tape, self.legend)
        effects = tuple(effect for case in self.cases for effect in case.judge(execution))
        if execution.is_routine and not effects:
            tape.outcome = ()
        return effects


class _Execution:
    def __init__(self, tape: Tape, legend: Legend) -> None:
        self.scope = Scope(tape, legend)
        self.is_routine = True
        """Other sizes that meet the tape's assumptions would add nothing to the evidence."""

    @cached_property
    def surroundings(self) -> tuple[dict[str, int], str | None]:
        """Read off the tape: they explain a verdict, and have no say in it."""
        scope = Scope(Tape(self.scope.call), self.scope.legend)
        model = conditions.model_of(scope)
        return scope.integers(), model and model[0]


class _Case:
    """One check and the evidence so far."""

    def __init__(self, judge: Judge, key: tuple[str, int], check: Check) -> None:
        self.judge_of_run, self.key, self.check = judge, key, check
        self.evidence = Evidence()
        self.written: object = None

    def judge(self, execution: _Execution) -> Iterable[Effect]:
        check, evidence = self.check, self.evidence
        is_full = check.is_aside or len(evidence.samples) == MAX_SAMPLES
        if is_full and evidence.counterexample and not evidence.counterexample.excuse:
            return ()
        found, detail = find_tensors(check, execution.scope)
        effects: Iterable[Effect] = ()
        if isinstance(found, Gap):
            evidence.gaps.add((found, str(detail)))
        else:
            comparisons = [compare(check, tensor, execution.scope) for tensor in found]
            if any(comparison.wrong or comparison.free for comparison in comparisons):
                execution.is_routine = False
            effects = list(self._weigh(self._decisive(comparisons, bool(detail)), execution))
        self._write()
        return effects

    def _decisive(self, comparisons: list[Comparison], is_container: bool) -> Comparison:
        """One shape said of several tensors is said of each, unless its rank singles one out."""
        first = comparisons[0]
        wrong = [comparison for comparison in comparisons if comparison.wrong]
        if not wrong:
            return min(comparisons, key=lambda comparison: len(comparison.proved))
        if len(wrong) == len(comparisons):
            if is_container and self.check.is_plain:
                first.excuse = Excuse.CONTAINER
            return first
        rank = len(first.tensor.shape)
        if not first.wrong and all(len(other.tensor.shape) != rank for other in wrong):
            return first
        wrong[0].excuse = Excuse.SEVERAL
        return wrong[0]

    def _weigh(self, result: Comparison, execution: _Execution) -> Iterator[Effect]:
        check, evidence, scope = self.check, self.evidence, execution.scope
        is_numeric = check.is_numeric and bool(result.axes) and not result.excuse
        is_off_size = is_numeric and Aspect.SHAPE in result.wrong
        has_free_names = bool(result.free) and check.group is not None
        sample = self._sample(result, execution, bool(result.wrong))
        example = Counterexample(
            sample,
            frozenset(result.wrong),
            tuple(result.axes),
            result.expected,
            None,
            result.excuse,
        )
        if is_numeric and not check.is_aside:
            is_parameter = is_a(result.tensor.slot.value, "torch.nn", "Parameter")
            yield Numbers(check, result.tensor.shape, is_parameter, partial(self._refute, example))
        if is_off_size:
            evidence.gaps.add((Gap.OTHER_SIZES, ""))
            example = example._replace(wrong=example.wrong - {Aspect.SHAPE})
        if example.wrong:
            evidence.refute(example._replace(time=time.time_ns()))
            return
        evidence.matched |= result.matched
        evidence.proved |= result.proved
        evidence.gaps |= result.gaps
        self._tell_apart(scope)
        if has_free_names and not check.is_aside:
            known = {n: v for axis in result.free for n, v in known_sizes(axis, scope).items()}
            yield FreeNames(check, result.free, known, partial(self._refute, example))

    def _tell_apart(self, scope: Scope) -> None:
        for pair in self.check.pairs:
            first, second = map(scope.size, pair)
            if pair in self.evidence.apart or not (first and second):
                continue
            if first.value == second.value:
                scope.tape.assume("{} == {}", first.slot.origin, second.slot.origin)
            else:
                self.evidence.apart.add(pair)

    def _sample(self, result: Comparison, execution: _Execution, is_needed: bool) -> Sample:
        facts = facts_of(result.tensor.slot.value)
        assert facts is not None
        sample = Sample(facts._replace(shape=result.tensor.shape), {})
        samples = self.evidence.samples
        is_new = len(samples) < MAX_SAMPLES and all(s.facts != sample.facts for s in samples)
        is_needed = is_needed and self.evidence.counterexample is None
        if (is_new or is_needed) and not self.check.is_aside:
            sizes, model_dtype = execution.surroundings
            sides = [side for dim in self.check.dims or () for side in dim.split("=")]
            own = {n: int(v) for s in sides for n, v in known_sizes(s, execution.scope).items()}
            sample = Sample(sample.facts, sizes | own, model_dtype)
        if is_new:
            samples.append(sample)
            execution.is_routine = False
        elif len(samples) < MAX_SAMPLES:
            # Any other shape would be a new sample.
            for axis in result.tensor.axes:
                execution.scope.tape.pin(axis)
        return sample

    def _refute(self, example: Counterexample, conflict: tuple[str, int, int] | None) -> None:
        wrong = example.wrong | {Aspect.SHAPE}
        if self.evidence.refute(
            example._replace(wrong=wrong, conflict=conflict, time=time.time_ns())
        ):
            self._write()

    def _write(self) -> None:
        evidence = self.evidence
        growing: tuple[Sized, ...] = (
            evidence.matched,
            evidence.proved,
            evidence.apart,
            evidence.gaps,
            evidence.samples,
        )
        state = (*map(len, growing), evidence.counterexample and evidence.counterexample.time)
        if state != self.written:
            self.written = state
            self.judge_of_run.journal.write(EVIDENCE, self.key, evidence)
