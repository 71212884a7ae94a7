from pathlib import Path

import pytest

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
