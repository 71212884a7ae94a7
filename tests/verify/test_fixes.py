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


def test_help_offers_only_what_fits_every_execution(verify):
    source = """
        import numpy as np
        def f(x, B, T, hidden, last_only, n_layers=4):
            y = x[:, -1:] if last_only else x  # (B, T, hidden)
            y = x if last_only else x[0]  # (B, T, hidden)
            y = x.astype(int) if last_only else x  # (B, T, hidden) float64
            y = np.concatenate([x, x], -1)  # (B, T, hidden)
            y = x[..., :4]  # (B, T, 5)
            y = x[..., :4]  # (B, T, hidden)
            y = x[..., :2]  # (B, T, hidden)
            y = x[..., None].transpose(0, 3, 1, 2)  # (B, T, hidden, 1)
        for last_only in (False, True):
            f(np.zeros((2, 5, 7)), 2, 5, 7, last_only)
    """
    result = verify(source, options=["--fix"])
    helps = [finding["help"] for finding in result.findings]
    assert helps[0].startswith("It varies: (2, 1, 7) float64, (2, 5, 7) float64.")
    assert all(text.startswith("It varies") for text in helps[:3])
    # A small size matches some name by chance, so none of these is written.
    written = ["2*hidden", "4", "n_layers", "B"]
    assert [text.split("`")[1] for text in helps[3:]] == [f"(B, T, {axis})" for axis in written]
    assert "2)  # (B, 1, T, hidden)" in Path("model.py").read_text()


SIZES = {"B": 5, "T": 7, "H": 11, "D": 13}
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
