"""Plan, run and judge: what the command, the pytest plugin and the site call."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from annolint.engine import unreadable_findings
from annolint.errors import UnreadableSource
from annolint.files import read_source
from annolint.findings import Finding
from annolint.runtime.checks import Evidence
from annolint.runtime.judge import EVIDENCE, EXECUTIONS, Judge
from annolint.runtime.modules import MODULES, ModuleNode, ModuleRecorder
from annolint.settings import SettingsFinder
from annolint.source.reader import read_document
from annolint.verify.launch import Recording, Run, real_path, record
from annolint.verify.planning import FilePlan
from annolint.verify.verdicts import ClaimResult, judge_claim


class RunResult(NamedTuple):
    recording: Recording
    claims: list[ClaimResult]
    """By this run alone, in the order of `Verification.claims`."""
    modules: list[ModuleNode]
    """The trees of the modules that the run called directly, if they were asked for."""


class Verification:
    def __init__(self, plans: Sequence[FilePlan], recordings: Sequence[Recording]) -> None:
        self.plans, self.recordings = plans, recordings

    @cached_property
    def claims(self) -> list[ClaimResult]:
        """Merged over all runs, in source order."""
        return self._judge(self.recordings)

    @cached_property
    def runs(self) -> list[RunResult]:
        # The processes of a distributed run each build the same trees.
        trees = (dict(sorted(dict(r.entries(MODULES)).items())) for r in self.recordings)
        pairs = zip(self.recordings, trees, strict=True)
        return [RunResult(r, self._judge([r]), list(found.values())) for r, found in pairs]

    @property
    def failure(self) -> Recording | None:
        return next((recording for recording in self.recordings if recording.status), None)

    def _judge(self, recordings: Sequence[Recording]) -> list[ClaimResult]:
        evidence = merge_evidence(recordings)
        results: list[ClaimResult] = []
        for plan in self.plans:
            own = evidence.get(real_path(plan.document), {})
            results += (judge_claim(plan, planned, own) for planned in plan.claims)
        return results


def merge_evidence(recordings: Sequence[Recording]) -> dict[str, dict[int, Evidence]]:
    """By file and check, over every process of the runs."""
    merged: dict[str, dict[int, Evidence]] = {}
    for recording in recordings:
        for (path, index), evidence in recording.entries(EVIDENCE):
            merged.setdefault(path, {}).setdefault(index, Evidence()).absorb(evidence)
        for _, counts in recording.entries(EXECUTIONS):
            for (path, index), count in counts.items():
                merged.setdefault(path, {}).setdefault(index, Evidence()).executions += count
    return merged


def plan_files(
    paths: Sequence[str], finder: SettingsFinder
) -> tuple[list[FilePlan], list[Finding]]:
    """The plans of the readable files, and AL001 for the others."""
    plans, unreadable = [], []
    for path in paths:
        settings = finder.for_file(path)
        try:
            document = read_document(read_source(path), path, settings.placement)
            plans.append(FilePlan(document, settings.dims))
        except UnreadableSource as error:
            unreadable += unreadable_findings(error, path, settings)
    return plans, unreadable


def judge_for(plans: Sequence[FilePlan]) -> Judge:
    return Judge({real_path(plan.document): plan.for_judge() for plan in plans})


def verify(
    plans: Sequence[FilePlan],
    runs: Sequence[Run],
    with_modules: bool = False,
    keep_stdout: bool = False,
) -> Verification:
    """A run that fails ends the others and is the `failure`; one that cannot work raises."""
    recorders = [judge_for(plans), *([ModuleRecorder()] if with_modules else [])]
    documents = [plan.document for plan in plans]
    return Verification(plans, record(documents, recorders, runs, keep_stdout))
