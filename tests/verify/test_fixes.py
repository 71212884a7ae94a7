from pathlib import Path

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from annolint.edits import apply_edits
from annolint.runtime.checks import Aspect, Counterexample, Sample
from annolint.runtime.objects import Facts
from annolint.source.reader import read_document
from annolint.verify.corrections import correct
from annolint.verify.verdicts import ClaimResult, Refutation, Verdict

SOURCE = """\
import numpy as np
def f(batch, length, width, heads, groups):
    x = np.zeros((batch, length, width))  # 先转置 [batch,  width, length] 再说
    y = x.argmax(-1)  # (batch, length) int32, the best
    z = x.sum(1)  # (batch, length)
    v = x.sum((1, 2))  # (batch, length)
    h = np.zeros((batch, heads))  # (batch, width)
    n = x + 1  # (2, 3)
    s = x.T  # (batch, length, width)  # annolint: ignore[refuted-claim] kept as it is
f(2, 3, 5, 7, 7)
"""
CHANGES = {
    "[batch,  width, length]": "[batch,  length, width]",
    "int32": "int64",
    "sum(1)  # (batch, length)": "sum(1)  # (batch, width)",
    "2))  # (batch, length)": "2))  # (batch,)",
}


@pytest.mark.parametrize(("head", "encoding"), [("", "utf-8-sig"), ("# coding: gbk\n", "gbk")])
def test_fix_rewrites_only_what_is_unambiguous(verify, head, encoding):
    def saved(text):
        return (head + text).replace("\n", "\r\n").encode(encoding)

    result = verify(saved(SOURCE), options=["--fix"])
    expected = SOURCE
    for old, new in CHANGES.items():
        expected = expected.replace(old, new)
    assert Path("model.py").read_bytes() == saved(expected)
    assert [finding["line"] - bool(head) for finding in result.findings] == [7, 8]
    assert verify(saved(expected)).verdicts == ["proved"] * 4 + ["refuted"] * 3


def test_a_failed_run_fixes_nothing(verify):
    source = (SOURCE + "raise SystemExit(3)\n").encode()
    assert verify(source, options=["--fix"]).status == 2
    assert Path("model.py").read_bytes() == source


SIZES = {"B": 2, "T": 3, "H": 5, "D": 7}
SHAPES = st.lists(st.sampled_from(list(SIZES)), min_size=2, max_size=4)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(SHAPES, SHAPES, st.sampled_from([", ", ",", "，"]), st.sampled_from(["()", "[]"]))
def test_a_correction_states_the_actual_shape_and_keeps_the_prose(claimed, actual, comma, ends):
    assume(claimed != actual)
    source = f"x = f()  # 【数据流层】 x.shape={ends[0]}{comma.join(claimed)}{ends[1]}，之后不变\n"
    document = read_document(source.encode(), "model.py")
    (note,) = document.notes
    (claim,) = note.claims
    sample = Sample(Facts(tuple(map(SIZES.get, actual)), "float32", "cpu", False), SIZES)
    example = Counterexample(sample, frozenset([Aspect.SHAPE]))
    refutation = Refutation(claim.shape, example, (sample,))
    result = ClaimResult(document, note, claim, Verdict.REFUTED, refutation=refutation)
    (fixed,) = apply_edits(document, correct(result, SIZES).edits).notes
    assert fixed.text == f"x.shape={ends[0]}{comma.join(actual)}{ends[1]}，之后不变"
