"""Findings, fixes, the summary and the crash report of a verification."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from annolint.edits import Edit, apply_edits
from annolint.engine import make_finding
from annolint.files import write_atomically
from annolint.findings import Finding
from annolint.language import Language, Text
from annolint.rules import refuted_claim, unproved_claim
from annolint.rules.base import Problem, Rule
from annolint.selection import select_rules
from annolint.settings import SettingsFinder
from annolint.source.document import Document
from annolint.suppression import Suppressions
from annolint.verify.api import Verification
from annolint.verify.corrections import correct
from annolint.verify.launch import Recording, real_path
from annolint.verify.messages import facts_text, joined, shape_text
from annolint.verify.planning import FilePlan
from annolint.verify.verdicts import ClaimResult, Verdict

VERDICT_NAMES = {
    Verdict.PROVED: Text("proved", "已证实"),
    Verdict.CONSISTENT: Text("consistent", "相符"),
    Verdict.REFUTED: Text("refuted", "被推翻"),
    Verdict.NOT_RUN: Text("not-run", "未运行"),
    Verdict.UNVERIFIABLE: Text("unverifiable", "无法验证"),
}
_WRITE = Text("Write `{corrected}`, or mend the code.", "请改为 `{corrected}`，或修正代码。")
_RETHINK = Text("Correct the note, or mend the code.", "请改正注释，或修正代码。")
_VARIES = Text(
    "It varies: {seen}. Write what holds in every case, such as a new name for an axis that "
    "changes, or mend the code.",
    "它并不固定：{seen}。请写出各种情况下都成立的说法（如给变化的轴另起名字），或修正代码。",
)
_MAX_VARIANTS = 3
_UNPROVED = Text("{verdict}, not proved: {reason}", "{verdict}，未能证实：{reason}")
_SUMMARY = Text("{total} {claims}: {counts}.", "共 {total} 条断言：{counts}。")
_FAILED = Text(
    "`{command}` failed with exit status {status}", "`{command}` 运行失败，退出码 {status}"
)
_KILLED = Text("`{command}` was killed by signal {status}", "`{command}` 被信号 {status} 终止")
_AT = Text("{place}: {error}", "{place}：{error}")
_LAST_AT = Text(
    "last error in the checked files, at {place}: {error}",
    "所查文件中最后的异常位于 {place}：{error}",
)
_FIRST = Text("first refuted claim: {place}: {reason}", "最先被推翻的断言：{place}：{reason}")


class Flagged(NamedTuple):
    finding: Finding
    document: Document
    edits: tuple[Edit, ...]


def flag(verification: Verification, finder: SettingsFinder, strict: bool) -> list[Flagged]:
    """AL601 and AL602, less what the settings and directives turn off."""
    plans = {plan.document: plan for plan in verification.plans}
    suppressions: dict[Document, Suppressions] = {}
    flagged: dict[Finding, Flagged] = {}
    for result in verification.claims:
        document = result.document
        for rule, problem in _problems(result, plans[document], strict):
            if document not in suppressions:
                suppressions[document] = Suppressions(document)
            is_on = rule.code in select_rules(finder.for_file(document.path)).vetting
            if is_on and not suppressions[document].silence(
                rule.code, rule.name, problem.range.line
            ):
                finding = make_finding(rule, problem, document)
                flagged[finding] = Flagged(finding, document, problem.edits)
    return list(flagged.values())


def _problems(result: ClaimResult, plan: FilePlan, strict: bool) -> Iterator[tuple[Rule, Problem]]:
    note = result.note
    if result.refutation and result.reason:
        shape = result.refutation.shape
        dims, dtype, edits, variants = correct(result, plan.legend)
        span = shape.span if shape and dims is not None and not dtype else result.claim.span
        corrected = [
            *([] if dims is None else [shape_text(dims)]),
            *([f"dtype={dtype}"] if dtype else []),
        ]
        advice = _WRITE.format(corrected=" ".join(corrected)) if corrected else _RETHINK
        if len(variants) > 1:
            advice = _VARIES.format(seen=", ".join(map(facts_text, variants[:_MAX_VARIANTS])))
        yield refuted_claim.RULE, Problem(note.range(span), result.reason, advice, note, edits)
    elif strict and note.layer and result.reason and result.advice:
        message = _UNPROVED.format(verdict=VERDICT_NAMES[result.verdict], reason=result.reason)
        yield (
            unproved_claim.RULE,
            Problem(note.range(result.claim.span), message, result.advice, note),
        )


def write_fixes(flagged: Sequence[Flagged], finder: SettingsFinder) -> None:
    edits: dict[Document, list[Edit]] = {}
    for item in flagged:
        if item.edits:
            edits.setdefault(item.document, []).extend(item.edits)
    for document, changes in edits.items():
        edited = apply_edits(document, changes, finder.for_file(document.path).placement)
        write_atomically(document.path, edited.data, expected=document.data)


def summary(claims: Sequence[ClaimResult]) -> Text:
    counts = Counter(result.verdict for result in claims)
    parts = [
        Text(f"{counts[v]} {name.en}", f"{name.zh} {counts[v]}")
        for v, name in VERDICT_NAMES.items()
    ]
    listed = Text(joined(parts, ", ").en, joined(parts, "，").zh)
    return _SUMMARY.format(
        total=len(claims), claims="claim" + "s" * (len(claims) != 1), counts=listed
    )


def first_refuted(claims: Sequence[ClaimResult]) -> ClaimResult | None:
    """In order of execution."""
    times = [(r.refutation.example.time, i) for i, r in enumerate(claims) if r.refutation]
    return claims[min(times)[1]] if times else None


def failure_report(verification: Verification, failure: Recording) -> Text:
    headline = _KILLED if failure.status < 0 else _FAILED
    lines = [headline.format(command=failure.run.command, status=abs(failure.status))]
    if crash := failure.crash:
        document = next(
            p.document for p in verification.plans if real_path(p.document) == crash.path
        )
        place = f"{document.path}:{crash.line}"
        lines.append((_AT if crash.is_fatal else _LAST_AT).format(place=place, error=crash.error))
        details = [f"  {document.line_text(crash.line).strip()}"]
        details += (f"  {name}: {facts_text(f)} {f.device}" for name, f in crash.tensors.items())
        lines += (Text(detail, detail) for detail in details)
    if (first := first_refuted(verification.runs[-1].claims)) and first.reason:
        reason = Text(*(text.partition("\n")[0] for text in first.reason))
        lines.append(_FIRST.format(place=f"{first.document.path}:{first.line}", reason=reason))
    return joined(lines)


def explanation(result: ClaimResult, language: Language) -> str:
    parts = (text.pick(language) for text in (result.reason, result.advice) if text)
    return Text(". ", "。").pick(language).join(parts)


def claim_as_json(result: ClaimResult, language: Language) -> dict[str, object]:
    claim = result.claim
    return {
        "path": result.document.path,
        "line": result.line,
        "target": claim.target,
        "dims": list(claim.shape.dims) if claim.shape else None,
        "verdict": result.verdict.value,
        "dtype": claim.dtype,
        "layer": result.note.layer and result.note.layer.value,
        "message": explanation(result, language),
        "observed": [sample.facts._asdict() for sample in result.samples],
        "executions": result.executions,
    }


def failure_as_json(verification: Verification, failure: Recording) -> dict[str, object]:
    crash, first = failure.crash, first_refuted(verification.runs[-1].claims)
    return {
        "command": failure.run.command,
        "status": failure.status,
        "error": crash and crash.error,
        "path": crash and os.path.relpath(crash.path),
        "line": crash and crash.line,
        "tensors": {name: facts._asdict() for name, facts in crash.tensors.items()}
        if crash
        else {},
        "first_refuted": first and {"path": first.document.path, "line": first.line},
    }
