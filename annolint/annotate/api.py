"""Runs, names and writes: what the command calls."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from annolint.annotate.drafts import Draft, draft_notes
from annolint.annotate.observations import Observations, gather
from annolint.annotate.writing import write_notes
from annolint.errors import AnnolintError
from annolint.language import Language
from annolint.runtime.flow.recorder import FlowRecorder
from annolint.source.document import Document
from annolint.verify.api import Verification
from annolint.verify.launch import Run, real_path, record
from annolint.verify.planning import FilePlan
from annolint.verify.reporting import failure_report


class Annotation(NamedTuple):
    old: Document
    new: Document
    written: list[Draft]
    unwritten: list[Draft]
    """No place was found for them."""


def observe(
    plans: Sequence[FilePlan], runs: Sequence[Run], language: Language
) -> dict[str, Observations]:
    """By real path. Raises if a run fails."""
    documents = [plan.document for plan in plans]
    files = {real_path(plan.document): (plan.document.data, plan.legend) for plan in plans}
    recordings = record(documents, [FlowRecorder(files)], runs)
    outcome = Verification(plans, recordings)
    if outcome.failure:
        raise AnnolintError(failure_report(outcome, outcome.failure).pick(language))
    return gather(process for recording in recordings for process in recording.processes)


def annotate(plan: FilePlan, observations: Observations, placement: str) -> Annotation:
    """Writes nothing to disk."""
    drafts, symbols = draft_notes(plan.document, observations, plan.legend)
    new, written = write_notes(plan.document, drafts, symbols, placement)
    placed = {draft.statement for draft in written}
    unwritten = [draft for draft in drafts if draft.statement not in placed]
    return Annotation(plan.document, new, written, unwritten)
