"""Every claim under model_src is proved, and a claim that is changed in one place is refuted."""

import itertools
import re
import shlex
import sys
import zlib
from collections import Counter
from pathlib import Path

import pytest
import torch

from annolint.discovery import discover
from annolint.notes.axes import is_wildcard
from annolint.notes.expressions import parse_expression
from annolint.settings import SettingsFinder
from annolint.verify import api
from annolint.verify.launch import Run, choose_runs, real_path
from annolint.verify.planning import names_in
from annolint.verify.verdicts import Verdict, judge_claim

ROOT = Path(__file__).parents[2]
# Changes that leave a claim true in every run that there could be, and so are no mutants.
STILL_TRUE = {
    # A checkpoint is always loaded as float32.
    ("smoke_check", "whole", ("1", "S", "V"), "model"),
    ("smoke_check", "stepwise", ("1", "S", "V"), "model"),
    # Before the loop over chunks, `Q` is the caller's, and that is `S`.
    ("attend_many", "far", ("B", "Q", "C"), "bool"),
}


def plans_and_runs():
    finder = SettingsFinder()
    plans, unreadable = api.plan_files(discover([str(ROOT / "model_src")], finder), finder)
    assert not unreadable
    python = shlex.quote(sys.executable)
    runs = choose_runs(None, [finder.for_folder(ROOT)])
    return plans, [Run(python + run.command.removeprefix("python"), ROOT) for run in runs]


def unproved(verification):
    assert verification.failure is None
    tagged = [result for result in verification.claims if result.note.layer]
    assert len(tagged) > 80
    failed = [result for result in tagged if result.verdict is not Verdict.PROVED]
    return [(result.document.path, result.line, result.reason.en) for result in failed]


def with_dims(claim, dims):
    return claim._replace(shape=claim.shape._replace(dims=tuple(dims)))


def renamed(dims, names):
    return tuple(
        re.sub(
            r"len\(\S+?\)|[\w.]+(?:\[-?\d+\]|\(-?\d+\))?",
            lambda name: names.get(name[0], name[0]),
            dim,
        )
        for dim in dims
    )


def names_of(claim):
    dims = claim.shape.dims if claim.shape else ()
    return list(dict.fromkeys(name for dim in dims for name in names_in(dim)))


def single_mutants(claim, names_nearby):
    dims = claim.shape.dims if claim.shape else ()
    for first, second in itertools.combinations(range(len(dims)), 2):
        if dims[first] != dims[second]:
            swapped = list(dims)
            swapped[first], swapped[second] = dims[second], dims[first]
            yield "swap two axes", with_dims(claim, swapped)
    for index in range(len(dims)):
        yield "drop an axis", with_dims(claim, dims[:index] + dims[index + 1 :])
    for name, other in itertools.product(names_of(claim), names_nearby):
        if name != other:
            yield "replace a name", with_dims(claim, renamed(dims, {name: other}))
    if claim.dtype:
        others = {"model": "float32", "float32": "model", "int64": "int32"}
        for dtype in {others.get(claim.dtype, "float16"), "float64"} - {claim.dtype}:
            yield "change the dtype", claim._replace(dtype=dtype)


def mutants(plan):
    """Each is a kind and the changed claims, of which one has to be refuted."""
    tagged = [planned for planned in plan.claims if planned.note.layer]
    for _, group in itertools.groupby(tagged, key=lambda planned: planned.note.scope):
        group = list(group)
        names = list(dict.fromkeys(name for p in group for name in names_of(p.claim)))
        for planned in group:
            for kind, claim in single_mutants(planned.claim, names):
                dims = claim.shape and claim.shape.dims
                if (planned.note.scope.name, claim.target, dims, claim.dtype) not in STILL_TRUE:
                    yield kind, [plan.add(planned.note, claim, as_written=planned.claim)]
        for first, second in itertools.combinations(names, 2):
            swap = {first: second, second: first}
            touched = [p for p in group if swap.keys() & set(names_of(p.claim))]
            changed = [(p, renamed(p.claim.shape.dims, swap)) for p in touched]
            if any(sizes(dims) != sizes(p.claim.shape.dims) for p, dims in changed):
                claims = [
                    plan.add(p.note, with_dims(p.claim, dims), p.claim) for p, dims in changed
                ]
                yield "swap two names in a function", claims


def sizes(dims):
    """At unrelated values. `B*S` and `S*B` are one axis, so that swap is no mutation."""
    return [parse_expression(dim.replace("//", "/")).evaluate(unrelated_value) for dim in dims]


def unrelated_value(name):
    return zlib.crc32(name.encode())


@pytest.fixture(scope="module")
def recorded():
    """The mutants are judged beside the claims, so the runs are made once."""
    plans, runs = plans_and_runs()
    planted = [(plan, *mutant) for plan in plans for mutant in mutants(plan)]
    return api.verify(plans, runs), planted


def test_the_claims_are_proved_and_no_mutant_is(recorded):
    verification, planted = recorded
    assert unproved(verification) == []
    shapes = [result.claim.shape for result in verification.claims if result.claim.shape]
    assert not [shape.dims for shape in shapes if any(map(is_wildcard, shape.dims))]

    evidence = api.merge_evidence(verification.recordings)
    counts, survivors = Counter(), []
    for plan, kind, claims in planted:
        own = evidence[real_path(plan.document)]
        verdicts = {judge_claim(plan, claim, own).verdict for claim in claims}
        counts[kind] += 1
        if Verdict.REFUTED not in verdicts:
            first = claims[0]
            place = f"{plan.document.path}:{first.note.line}"
            dims = first.claim.shape and first.claim.shape.dims
            survivors.append((verdicts == {Verdict.PROVED}, place, kind, dims, first.claim.dtype))
    print(f"{len(planted)} mutants, {len(survivors)} not refuted: {counts}", *survivors, sep="\n")
    assert len(counts) == 5
    assert [survivor for survivor in survivors if survivor[0]] == []
    assert len(survivors) <= 0.01 * len(planted)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_the_claims_are_proved_on_cuda():
    plans, runs = plans_and_runs()
    on_cuda = [
        run._replace(command=f"{run.command} --device cuda") if " exercise " in run.command else run
        for run in runs
    ]
    assert unproved(api.verify(plans, on_cuda)) == []
