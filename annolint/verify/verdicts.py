"""From the evidence of a claim's checks to its verdict."""

from __future__ import annotations

import enum
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from annolint.language import Text
from annolint.notes.model import Claim, Shape
from annolint.runtime.checks import Aspect, Check, Counterexample, Evidence, Excuse, Gap, Sample
from annolint.runtime.compare import fits
from annolint.source.document import Document, Note
from annolint.verify import messages
from annolint.verify.planning import FilePlan, Indices, Part, PlannedClaim
from annolint.verify.readings import Doubt, Link


class Verdict(str, enum.Enum):
    PROVED = "proved"
    CONSISTENT = "consistent"
    REFUTED = "refuted"
    NOT_RUN = "not-run"
    UNVERIFIABLE = "unverifiable"


class Refutation(NamedTuple):
    shape: Shape | None
    """The one at fault, which may stand before an arrow."""
    example: Counterexample
    samples: tuple[Sample, ...]
    """What a correction has to fit."""


class ClaimResult(NamedTuple):
    document: Document
    note: Note
    claim: Claim
    verdict: Verdict
    reason: Text | None = None
    """Why it is not proved."""
    advice: Text | None = None
    samples: tuple[Sample, ...] = ()
    """The first few distinct tensors that it was held against; `facts.shape` has the sizes."""
    executions: int = 0
    refutation: Refutation | None = None

    @property
    def line(self) -> int:
        return self.note.range(self.claim.span).line


class _Outcome(NamedTuple):
    verdict: Verdict
    explanation: messages.Explanation | None = None
    evidence: Evidence = Evidence()
    is_excused: bool = False
    """The comment seems to be about something else, and then so are its other shapes."""


def judge_claim(
    plan: FilePlan, planned: PlannedClaim, evidence: Mapping[int, Evidence]
) -> ClaimResult:
    outcomes = [_judge_part(part, planned, plan.checks, evidence) for part in planned.parts]
    last = outcomes[-1]
    samples, executions = tuple(last.evidence.samples), last.evidence.executions
    result = ClaimResult(
        plan.document, planned.note, planned.claim, last.verdict, None, None, samples, executions
    )
    for part, outcome in zip(planned.parts, outcomes, strict=True):
        example = outcome.evidence.counterexample
        if outcome.verdict is Verdict.REFUTED and example and not last.is_excused:
            refutation = Refutation(
                part.shape, example, (*outcome.evidence.samples, example.sample)
            )
            reason = messages.refuted(planned.claim, part.shape, example)
            return result._replace(verdict=Verdict.REFUTED, reason=reason, refutation=refutation)
    explanation = last.explanation
    if last.verdict is Verdict.PROVED:
        explanation = _shortfall(planned, outcomes)
        result = result._replace(verdict=Verdict.CONSISTENT if explanation else Verdict.PROVED)
    return result._replace(reason=explanation[0], advice=explanation[1]) if explanation else result


def _shortfall(planned: PlannedClaim, outcomes: list[_Outcome]) -> messages.Explanation | None:
    for part, outcome in zip(planned.parts, outcomes, strict=True):
        if outcome.verdict is Verdict.CONSISTENT:
            return outcome.explanation
        if outcome.verdict is not Verdict.PROVED and part.shape:
            return messages.unseen(part.shape)
    apart = set().union(*(outcome.evidence.apart for outcome in outcomes))
    together = [pair for pair in planned.pairs if pair not in apart]
    return messages.same_size(together, outcomes[-1].evidence.samples) if together else None


def _judge_part(
    part: Part, planned: PlannedClaim, checks: Sequence[Check], evidence: Mapping[int, Evidence]
) -> _Outcome:
    if not part.meant:
        return _Outcome(Verdict.UNVERIFIABLE, messages.NO_SUBJECT)
    readings = [_merged(indices, evidence) for indices in part.meant]
    stated = checks[part.meant[0][0]].aspects
    if fitting := [reading for reading in readings if _fits(reading, stated)]:
        best = max(fitting, key=lambda reading: (len(reading.proved), len(reading.apart)))
        if best.proved >= stated:
            return _Outcome(Verdict.PROVED, None, best)
        return _Outcome(Verdict.CONSISTENT, messages.gap(best.gaps, matched=True), best)
    # A reading that ran at other sizes may still be the right one.
    for reading in readings:
        if not reading.counterexample and (Gap.OTHER_SIZES, "") in reading.gaps:
            return _Outcome(Verdict.UNVERIFIABLE, messages.gap(reading.gaps), reading)
    if contradicted := [reading for reading in readings if reading.counterexample]:
        nearest = min(contradicted, key=_distance)
        if excuse := _excuse(part, nearest, stated, evidence):
            return _Outcome(Verdict.UNVERIFIABLE, excuse, nearest, is_excused=True)
        if remark := _other_meaning(nearest, planned.namesakes):
            return _Outcome(Verdict.UNVERIFIABLE, remark, nearest)
        return _Outcome(Verdict.REFUTED, None, nearest)
    if reached := [reading for reading in readings if reading.gaps]:
        return _Outcome(Verdict.UNVERIFIABLE, messages.gap(reached[0].gaps), reached[0])
    return _Outcome(Verdict.NOT_RUN, messages.NOT_RUN)


def _merged(indices: Indices, evidence: Mapping[int, Evidence]) -> Evidence:
    merged = Evidence()
    for index in indices:
        if index in evidence:
            merged.absorb(evidence[index])
    return merged


def _fits(evidence: Evidence, stated: set[Aspect]) -> bool:
    has_matched = Aspect.SHAPE in evidence.matched if Aspect.SHAPE in stated else evidence.matched
    return bool(has_matched) and evidence.counterexample is None


def _distance(evidence: Evidence) -> tuple[bool, bool, int]:
    example = evidence.counterexample
    assert example is not None
    wrong = sum(claimed not in (None, actual) for _, claimed, actual in example.axes)
    return example.excuse is None, Aspect.SHAPE in example.wrong and not example.axes, wrong


def _excuse(
    part: Part, result: Evidence, stated: set[Aspect], evidence: Mapping[int, Evidence]
) -> messages.Explanation | None:
    example = result.counterexample
    assert example is not None
    is_swap = _is_swap(example)
    if example.excuse and not (is_swap and example.excuse is Excuse.CONTAINER):
        return messages.excused(example.excuse, example.sample.facts)
    for doubt, indices in () if example.conflict else part.doubts:
        other = _merged(indices, evidence)
        is_near = doubt is not Doubt.INNER or _differs_by_ones(example, other)
        if _fits(other, stated) and is_near and not (is_swap and doubt is Doubt.LATER):
            return messages.excused(doubt, example.sample.facts)
    enough = Link.LOOSE if is_swap or len(example.axes) > 2 else Link.SURE
    return messages.excused(None, example.sample.facts) if part.link > enough else None


def _other_meaning(result: Evidence, namesakes: frozenset[str]) -> messages.Explanation | None:
    """The tensor is the one meant, but its wrong axes were not meant as this run's sizes."""
    example = result.counterexample
    assert example is not None
    wrong = _wrong_axes(example)
    if not wrong or _is_swap(example):
        return None
    # With a number in it, as in `height//4`, an axis does mean the variable.
    factors = [re.split("[*/]+", dim) for dim, _ in wrong]
    if all(namesakes.intersection(f) and all(map(str.isidentifier, f)) for f in factors):
        return messages.namesake(wrong[0][0])
    is_numeric = all(dim.rpartition("=")[2].isdecimal() for dim, _, _ in example.axes)
    for dim, actual in wrong:
        # In `D=512` the number is one set-up's, as the run shows if its `D` is right.
        name, _, number = dim.rpartition("=")
        size = example.sample.sizes.get(name, actual if is_numeric else None)
        if not (name and number.isdecimal() and size == actual):
            return None
    return messages.gap([(Gap.OTHER_SIZES, "")])


def _wrong_axes(example: Counterexample) -> list[tuple[str, int]]:
    """Each with its actual size. Empty unless nothing else is wrong."""
    axes = example.axes if example.wrong == {Aspect.SHAPE} else ()
    return [(dim, actual) for dim, size, actual in axes if not (size is None or fits(size, actual))]


def _is_swap(example: Counterexample) -> bool:
    """The tensor has the claimed sizes in another order. One size alone could be chance."""
    claimed = [size for _, size, _ in example.axes if size is not None]
    has_them = Counter(claimed) <= Counter(actual for _, _, actual in example.axes)
    return bool(_wrong_axes(example)) and has_them and sum(size > 1 for size in claimed) > 1


def _differs_by_ones(example: Counterexample, inner: Evidence) -> bool:
    def squeezed(sample: Sample) -> list[int]:
        return [size for size in sample.facts.shape if size != 1]

    shape = example.sample.facts.shape
    # A swap of two axes, one of which is 1 in this run, is no matter of size-1 axes.
    others = [sample for sample in inner.samples if len(sample.facts.shape) != len(shape)]
    return example.wrong == {Aspect.SHAPE} and squeezed(example.sample) in map(squeezed, others)
