import ast
import pickle

from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.annotate.spelling import Speller
from annolint.runtime.flow.terms import InputAxis, Origin, evaluate, symbol

SEEDED = settings(derandomize=True, max_examples=150, deadline=None, database=None)

expressions = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "3"]),
    lambda inner: st.builds("({}{}{})".format, inner, st.sampled_from(["+", "*", "//"]), inner),
    max_leaves=5,
)
sizes = st.fixed_dictionaries({name: st.integers(1, 40) for name in "abc"})


def inputs(sizes):
    return {n: symbol(Origin.INPUT, InputAxis(n, 1, 2), size) for n, size in sizes.items()}


def compute(text, sizes):
    try:
        return eval(compile(ast.parse(text, mode="eval"), "<test>", "eval"), {}, sizes)
    except ZeroDivisionError:
        return None


@SEEDED
@given(expressions, sizes)
def test_a_term_has_the_size_that_python_computes(text, sizes):
    term = evaluate(text, inputs(sizes).get)
    assert (term and term.size) == compute(text, sizes)


@SEEDED
@given(expressions, sizes, sizes)
def test_a_spelling_made_at_one_size_holds_at_another(text, seen, unseen):
    names = inputs(seen)
    term = evaluate(text, names.get)
    spellings = Speller(names, dict.fromkeys(names, 1)).spellings(term) if term else ()
    for spelling in spellings:
        if evaluate(spelling.text, names.get) == term:
            assert compute(text, unseen) in (None, compute(spelling.text, unseen)), spelling


def test_equal_numbers_are_not_equal_terms():
    a, b, c = inputs({"a": 4, "b": 4, "c": 8}).values()
    assert a != b
    assert a + b != c
    assert (a * (b + c)) / (b + c) == a
    assert c // 2 * 2 != c


def test_settings_that_divide_evenly_cancel():
    width, heads = symbol(Origin.SETTING, "width", 32), symbol(Origin.SETTING, "heads", 4)
    assert width // heads * heads == width
    assert pickle.loads(pickle.dumps(width // heads)) == width / heads
