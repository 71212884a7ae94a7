"""From `verify`'s results to what pages show."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from itertools import accumulate

from annolint.cli.terminal import printable
from annolint.errors import AnnolintError
from annolint.runtime.modules import ModuleNode
from annolint.runtime.objects import Facts
from annolint.settings import SettingsFinder
from annolint.site.evidence import ClaimEvidence, ClaimKey, Evidence, FileEvidence, Module, Run
from annolint.source.document import Document
from annolint.verify.api import plan_files, verify
from annolint.verify.launch import choose_runs, real_path
from annolint.verify.messages import facts_text, shape_text
from annolint.verify.reporting import failure_report
from annolint.verify.verdicts import ClaimResult, Verdict

_SHOWN_TENSORS = 2


def gather_evidence(
    files: Sequence[str],
    finder: SettingsFinder,
    commands: Sequence[str] | None,
    labels: Mapping[str, str],
) -> Evidence:
    """Runs the user's code: the commands, or for None those of the settings."""
    settings = [finder.for_file(file) for file in files] if commands is None else []
    chosen = choose_runs(commands, settings)
    plans = plan_files(files, finder)[0] if chosen else []
    if not plans:
        return Evidence()
    verification = verify(plans, chosen, with_modules=True)
    if verification.failure:
        report = failure_report(verification, verification.failure).en
        raise AnnolintError("\n".join(map(printable, report.split("\n"))))
    runs = [
        Run(
            f"run{index}", command, next((labels[part] for part in labels if part in command), None)
        )
        for index, (command, _) in enumerate(chosen)
    ]
    results = dict(zip(runs, verification.runs, strict=True))
    claims: dict[Document, dict[ClaimKey, ClaimEvidence]] = {plan.document: {} for plan in plans}
    for index, merged in enumerate(verification.claims):
        measured = {run: _measured(result.claims[index]) for run, result in results.items()}
        key = merged.note.line, merged.note.claims.index(merged.claim)
        claims[merged.document][key] = _claim(merged, measured)
    return Evidence(
        {real_path(document): _file(document, own, runs) for document, own in claims.items()},
        tuple((run, _module(root)) for run, result in results.items() for root in result.modules),
    )


def _file(
    document: Document, claims: dict[ClaimKey, ClaimEvidence], runs: Sequence[Run]
) -> FileEvidence:
    reaching = (run for run in runs if any(run in claim.measured for claim in claims.values()))
    return FileEvidence(document.data, tuple(reaching), claims)


def _claim(merged: ClaimResult, measured: dict[Run, str]) -> ClaimEvidence:
    reason = merged.reason.zh if merged.reason and merged.verdict is not Verdict.NOT_RUN else ""
    seen = {run: sizes for run, sizes in measured.items() if sizes}
    return ClaimEvidence(merged.verdict.value, reason.replace("`", ""), seen)


def _measured(result: ClaimResult) -> str:
    """The tensor that refuted the claim in this run, or else the first that it saw."""
    if result.refutation and result.refutation.shape == result.claim.shape:
        return facts_text(result.refutation.example.sample.facts)
    return facts_text(result.samples[0].facts) if result.samples else ""


def _module(node: ModuleNode) -> Module:
    children = _in_call_order(list(map(_module, node.children)))
    # A list of modules is never called itself.
    calls = [child.order for child in children if child.order is not None]
    return Module(
        node.name.rpartition(".")[2], node.class_name, node.path and os.path.realpath(node.path),
        node.parameters, _shapes(node.inputs[:1]), _shapes(node.outputs), tuple(children),
        min(calls, default=None) if node.order is None else node.order,
    )  # fmt: skip


def _in_call_order(modules: list[Module]) -> list[Module]:
    """Numbered ones stay as they are, and an idle one follows all that were defined before it."""
    if all(module.name.isdecimal() for module in modules):
        return modules
    latest = accumulate((module.order or 0 for module in modules), max)
    times = [last if m.order is None else m.order for m, last in zip(modules, latest, strict=True)]
    return [modules[index] for index in sorted(range(len(modules)), key=times.__getitem__)]


def _shapes(tensors: Sequence[Facts]) -> str:
    shapes = list(dict.fromkeys(shape_text(facts.shape) for facts in tensors))
    return " ".join(shapes[:_SHOWN_TENSORS]) + " …" * (len(shapes) > _SHOWN_TENSORS)
