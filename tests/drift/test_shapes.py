"""The labelled edits that only a run shows, all judged by one `verify`."""

import json
import shlex
import sys

import pytest

from tests.drift.edit_sets import load_edits, source_text

RUNNABLE = ("model.py", "gqa.py", "vit.py", "windowed.py")
RUNNER = """
import runpy, sys, torch
for name in sys.argv[1:]:
    names = runpy.run_path(name, run_name="__main__")
    if name.startswith("model"):
        names["Model"](names["Config"]())(torch.randint(256, (3, 7)))
"""


def test_verify_refutes_each_shape_edit_and_no_true_claim(write, cli):
    pytest.importorskip("torch")
    expected = {}
    for number, edit in enumerate(load_edits()):
        if edit.shape or (edit.name.startswith("claims-only") and edit.source in RUNNABLE):
            name, text = (
                f"{edit.source[:-3]}{number}.py",
                edit.apply(source_text(edit.source, "below")),
            )
            write(name, text)
            lines = enumerate(text.splitlines(), 1)
            expected[name] = {n for n, line in lines if edit.shape and f"】 {edit.breaks}" in line}
    assert sum(map(bool, expected.values())) == sum(edit.shape for edit in load_edits())
    write("runner.py", RUNNER)
    command = shlex.join([sys.executable, "runner.py", *expected])
    result = cli("verify", *expected, "--run", command, "--format", "json")
    report = json.loads(result.out)
    assert not report.get("failure"), result.err
    refuted = {name: set() for name in expected}
    for finding in report["findings"]:
        refuted[finding["path"]].add(finding["line"])
    assert refuted == expected
