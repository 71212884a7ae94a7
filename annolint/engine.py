"""Document and settings in, findings out. Every front end comes through here."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from annolint.context import Context
from annolint.edits import Edit, apply_edits
from annolint.errors import UnreadableSource
from annolint.findings import Finding
from annolint.glossary import load_glossary
from annolint.rules import all_rules, unreadable_file, unused_suppression
from annolint.rules.base import Problem, Rule
from annolint.selection import select_rules
from annolint.settings import Settings
from annolint.source.document import Document
from annolint.suppression import Suppressions

if TYPE_CHECKING:
    from annolint.drift.past import Past

_MAX_FIX_ROUNDS = 10


class Analysis(NamedTuple):
    context: Context
    findings: list[Finding]
    fixes: dict[Finding, tuple[Edit, ...]]
    suggestions: dict[Finding, tuple[Edit, ...]]


def validate(settings: Settings) -> None:
    """Raise for an unknown rule or a broken glossary, even where no comment would consult it."""
    select_rules(settings)
    if settings.glossary:
        load_glossary(settings.glossary_files)


def analyze(document: Document, settings: Settings, past: Past | None = None) -> Analysis:
    context = Context(document, settings, past)
    selection = select_rules(settings)
    suppressions = Suppressions(document)
    analysis = Analysis(context, [], {}, {})

    def record(rule: Rule, problem: Problem) -> None:
        if suppressions.silence(rule.code, rule.name, problem.range.line):
            return
        if problem.note:
            context.faults.setdefault(problem.note, set()).add(rule.code)
        if rule.code in selection.reported:
            finding = make_finding(rule, problem, document)
            analysis.findings.append(finding)
            if problem.edits:
                analysis.fixes[finding] = problem.edits
            if problem.suggestion:
                analysis.suggestions[finding] = problem.suggestion

    ran = set()
    for rule in sorted(all_rules(), key=lambda rule: rule.counts_notes):
        if rule.check and rule.code in selection.vetting:
            if not rule.reads_history:
                ran.add(rule.code)
            for problem in rule.check(context):
                record(rule, problem)
    for problem in unused_suppression.find_unused(suppressions, ran):
        record(unused_suppression.RULE, problem)
    analysis.findings.sort()
    return analysis


def make_finding(rule: Rule, problem: Problem, document: Document) -> Finding:
    note = problem.note
    source_line = document.line_text(problem.range.line)
    anchor = problem.anchor
    if anchor is None:
        anchor = note.text if note else source_line
    return Finding(
        document.path, *problem.range, rule.code, rule.name, problem.message, problem.help,
        source_line=source_line,
        fixable=bool(problem.edits),
        scope=problem.scope or (note.scope.qualified_name if note else ""),
        anchor=" ".join(anchor.split()),
        measure=problem.measure,
        statement_line=note.statement.line if note and note.statement else None,
    )  # fmt: skip


def unreadable_findings(error: UnreadableSource, path: str, settings: Settings) -> list[Finding]:
    """Reported under any `select`, since a file that was not read must not look clean."""
    rule, at = unreadable_file.RULE, (error.line, error.column)
    if rule.code not in select_rules(settings).vetting:
        return []
    return [Finding(path, *at, *at, rule.code, rule.name, error.reason, unreadable_file.HELP)]


def fix(analysis: Analysis) -> Analysis:
    """The analysis of the document once every safe fix is in."""
    settings = analysis.context.settings
    for _ in range(_MAX_FIX_ROUNDS):
        if not analysis.fixes:
            break
        edits = (edit for edits in analysis.fixes.values() for edit in edits)
        document = apply_edits(analysis.context.document, edits, settings.placement)
        analysis = analyze(document, settings, analysis.context.past)
    return analysis
