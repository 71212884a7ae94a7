import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.notes.expressions import parse_expression

VALUES = {"D": 6, "d": 9, "H": 8, "W": 3, "n": 2, "k": 5, "x.shape[0]": 7, "头数": 4, "θ_1": 0.5}


def value(text):
    return parse_expression(text).evaluate(VALUES.get)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2D", 12),
        ("d//2", 4),
        ("H/2", 4),
        ("d/2", 4.5),
        ("H/2n", 2),
        ("n*(k+4)", 18),
        ("2(k+1)", 12),
        ("H×W", 24),
        ("H x W", 24),
        ("(H W)", 24),
        ("H·W − 1", 23),
        ("（头数＋1）×x.shape[0]", 35),
        ("2^3^2", 512),
        ("-2**2", -4),
        ("2^-1", 0.5),
        ("H²+10⁻¹", 64.1),
        ("2√d", 6.0),
        ("1,048,576/1,024", 1024),
        ("min(4,128)", 4),
        ("12.5%×H", 1.0),
        ("d%k", 4),
        ("1e-6", 1e-6),
        ("⌈d/2⌉+floor(θ_1)", 5),
        ("ln(exp(1))", 1.0),
        ("2π", math.tau),
    ],
)
def test_value_and_type(text, expected):
    assert (value(text), type(value(text))) == (expected, type(expected))


def test_names_are_as_written():
    text = "self.config.hidden_size*x.size(1)+len(x)-x.shape[-1]*H'+sqrt(H')"
    expected = ("self.config.hidden_size", "x.size(1)", "len(x)", "x.shape[-1]", "H'")
    assert parse_expression(text).names == expected


@pytest.mark.parametrize(
    "text",
    ["", "batch size", "1+", "(1", "a=1", "f(x)", "x[i]", "open('f')", "(" * 99 + "1" + ")" * 99],
)
def test_what_is_no_arithmetic_does_not_parse(text):
    assert parse_expression(text) is None


@pytest.mark.parametrize(
    "text",
    ["unknown+1", "1/0", "√(-1)", "(-8)^0.5", "9^9^9^9", "1e999", "exp(999)", "round(1,-9^9)"],
)
def test_what_is_undefined_or_too_big_has_no_value(text):
    assert value(text) is None


SUMS = st.recursive(
    st.integers(0, 99).map(lambda number: (str(number), number)),
    lambda inner: st.one_of(
        st.tuples(inner, inner).map(lambda p: (f"({p[0][0]} − {p[1][0]})", p[0][1] - p[1][1])),
        st.tuples(inner, inner).map(lambda p: (f"{p[0][0]}×{p[1][0]}", p[0][1] * p[1][1])),
    ),
    max_leaves=12,
)


@settings(derandomize=True, deadline=None)
@given(SUMS)
def test_agrees_with_python(case):
    assert value(case[0]) == case[1]


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.text("09.e^*/%-+()√²⌈⌉,Hx ") | st.text())
def test_any_text_gives_a_finite_number_or_none(text):
    result = value(text) if parse_expression(text) else None
    assert result is None or math.isfinite(result)
