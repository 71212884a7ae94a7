"""The labelled edits of tests/fixtures/drift, and what `check --since` makes of them."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from annolint import engine
from annolint.drift.past import Past
from annolint.placement import move_notes
from annolint.settings import Settings, read_toml
from annolint.source.reader import read_document

FIXTURES = Path(__file__).parents[1] / "fixtures" / "drift"
PLACEMENTS = ("below", "above")


class Edit(NamedTuple):
    batch: str
    name: str
    source: str
    breaks: str = ""
    shape: bool = False
    fact: bool = False
    neutral: bool = False
    missed: bool = False
    alarms: bool = False
    placements: tuple = PLACEMENTS
    beside: tuple = ()
    replace: tuple = ()
    everywhere: tuple = ()
    rename: tuple = ()
    move: tuple = ()

    def apply(self, text):
        for old, new in self.replace:
            assert text.count(old) == 1, (self.name, old)
            text = text.replace(old, new)
        for old, new in self.everywhere:
            assert old in text, (self.name, old)
            text = text.replace(old, new)
        for old, new in self.rename:
            text = re.sub(rf"\b{old}\b", new, text, flags=re.ASCII)
        return move_before(text, *self.move) if self.move else text


def move_before(text, moved, anchor):
    lines = text.splitlines(keepends=True)
    spans = {}
    for node in ast.walk(ast.parse(text)):
        if getattr(node, "name", None) in (moved, anchor):
            end = node.end_lineno
            while end < len(lines) and lines[end].lstrip().startswith("#"):
                end += 1
            spans[node.name] = min(n.lineno for n in [node, *node.decorator_list]) - 1, end
    (start, end), (target, _) = spans[moved], spans[anchor]
    assert target < start
    return "".join([*lines[:target], *lines[start:end], "\n", *lines[target:start], *lines[end:]])


def load_edits(files=None):
    return [
        Edit(file.stem, name, **{"source": table["source"], **fields})
        for file in files or sorted(FIXTURES.glob("*.toml"))
        for table in [read_toml(file)]
        for name, fields in table["edits"].items()
    ]


@cache
def source_text(name, placement):
    document = read_document((FIXTURES / name).read_bytes(), name, "below")
    return (move_notes(document, "above") if placement == "above" else document).data.decode()


def stale_notes(old, new, placement="auto"):
    """The text of each note that is reported."""
    settings = Settings(placement=placement, select=("stale-note",))
    document = read_document(new.encode(), "model.py", placement)
    findings = engine.analyze(document, settings, Past((old.encode(),))).findings
    return [finding.anchor.rpartition(" @")[0] for finding in findings]


def wrong_facts(text, placement):
    document = read_document(text.encode(), "model.py", placement)
    rules = ("wrong-arithmetic", "stale-value", "unknown-name")
    settings = Settings(placement=placement, select=rules)
    findings = engine.analyze(document, settings).findings
    return [document.line_text(finding.line) for finding in findings]


def reported(edit, placement):
    old = source_text(edit.source, placement)
    if edit.fact:
        return wrong_facts(edit.apply(old), placement)
    return stale_notes(old, edit.apply(old), placement)


def is_right(edit, notes):
    return any(edit.breaks in note for note in notes) if edit.breaks else not notes
