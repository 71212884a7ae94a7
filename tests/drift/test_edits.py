"""The matcher, on the labelled edit sets and on what an edit can do to attachment."""

import ast
import subprocess
import sys
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.source.form import statement_form
from annolint.source.reader import read_document
from tests.drift import edit_sets
from tests.drift.edit_sets import PLACEMENTS, source_text, stale_notes

EDITS = [edit for edit in edit_sets.load_edits() if not edit.missed]
SOURCES = sorted({edit.source for edit in EDITS})
NOTE = "# 【算法层】 负的一侧被压向零"
SAID = ["负的一侧被压向零"]


@pytest.mark.parametrize(
    ("edit", "placement"),
    [pytest.param(e, s, id=f"{e.batch}-{e.name}-{s}") for e in EDITS for s in e.placements],
)
def test_labelled_edit(edit, placement):
    notes = edit_sets.reported(edit, placement)
    assert notes == list(edit.beside) if edit.shape else edit_sets.is_right(edit, notes)


@pytest.mark.parametrize("name", SOURCES)
def test_reformatting_and_moving_notes_are_silent(name):
    below, above = (source_text(name, placement) for placement in PLACEMENTS)
    narrow = ["line-length=40", "format.quote-style='single'", "format.indent-style='tab'"]
    wide = [
        "line-length=300",
        "format.skip-magic-trailing-comma=true",
        "format.line-ending='cr-lf'",
    ]
    for source, options in ((below, narrow), (above, wide)):
        command = [sys.executable, "-m", "ruff", "format", "--isolated", "-"]
        command += [f"--config={option}" for option in options]
        done = subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        assert done.stdout != source.encode()
        assert stale_notes(source, done.stdout.decode()) == []
    assert stale_notes(below, above, "above") == []
    assert stale_notes(above, below, "auto") == []


def function(*lines):
    return "def f(x):\n" + "".join(f"    {line}\n" for line in ("a = g(x)", *lines, "return h"))


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (["with no_grad():", "    h = F.silu(a)", f"    {NOTE}"], []),
        (["with no_grad():", "    h = F.silu(a)", NOTE], []),
        (["with no_grad():", "    h = F.relu(a)", f"    {NOTE}"], SAID),
        ([f"h = F.silu(a)  {NOTE}"], []),
        (["h = F.silu(a)", "check(h)", NOTE], SAID),
        (["h = F.silu(a)", NOTE, "check(h)"], []),
        (["h = F.silu(a)", "", NOTE], []),
        (["h = F.silu(a)", NOTE, NOTE.replace("算法", "工程")], []),
        ([NOTE], SAID),
        (["", NOTE], SAID),
        (["# h = F.silu(a)", NOTE], SAID),
        (["h = F.silu(x)", NOTE], SAID),
        (["h = F.relu(a)", "#【算法层】负的一侧被压向零。"], ["负的一侧被压向零。"]),
        (["h = F.relu(a)", f"{NOTE}  # annolint: ignore[stale-note] checked"], []),
    ],
)
def test_attachment_under_edits(lines, expected):
    assert stale_notes(function("h = F.silu(a)", NOTE), function(*lines), "below") == expected


def test_a_note_that_its_author_moved_to_the_right_statement():
    old, new = function(NOTE, "h = F.silu(a)"), function("h = F.silu(a)", NOTE)
    assert stale_notes(old, new) == []


def test_a_deletion_that_tips_the_placement_vote():
    note = "# 【算法层】 h 的负值被压向零"
    assert stale_notes(function(note, "h = F.silu(a)"), function(note)) == ["h 的负值被压向零"]


def test_a_deletion_that_joins_a_plain_comment_to_the_note():
    old = function(NOTE, "h = F.silu(a)", "# Tidy up.", "del a")
    assert stale_notes(old, old.replace("    h = F.silu(a)\n", ""), "above")


def test_a_term_fix_does_not_count_as_a_rewrite():
    old = function("h = cat(past, a)", "# 【工程层】 复用 KV 缓存")
    assert stale_notes(old, function("h = a", "# 【工程层】 复用键值缓存")) == ["复用键值缓存"]


def test_a_rename_in_both_does_not_hide_a_change():
    old = function("act = F.silu(a)", "# 【算法层】 act 是平滑的")
    assert stale_notes(old, old.replace("act", "opened").replace("silu", "relu"))


def test_a_rename_may_reach_into_a_message():
    old = function(
        "width = a.size(-1)", "check(width, 'width 必须是偶数')", "# 【工程层】 尽早报错"
    )
    assert stale_notes(old, old.replace("width", "hidden"), "below") == []
    assert stale_notes(old, old.replace("'width", "'hidden"), "below") == ["尽早报错"]


def test_swapped_targets_and_slices_are_changes():
    for old, new in [("k, v = a", "v, k = a"), ("h = a[1:]", "h = a[:1]"), ("h = 1", "h = 1.0")]:
        assert stale_notes(function(old, NOTE), function(new, NOTE)) == SAID


def test_only_the_changed_copy_of_a_repeated_note():
    old = function("h = F.silu(a)", NOTE, "h = F.silu(h)", NOTE)
    assert stale_notes(old, old.replace("silu(h)", "relu(h)")) == SAID
    assert stale_notes(old, function("h = F.silu(h)", NOTE)) == []


def test_a_step_extracted_into_a_helper():
    helper = "def activate(a):\n    return F.silu(a)\n"
    old = function("h = F.silu(a)", NOTE)
    assert stale_notes(old, f"{helper}    {NOTE}\n" + function("h = activate(a)")) == []
    assert stale_notes(old, helper + function("h = activate(a)", NOTE)) == []


def test_a_note_beside_one_parameter():
    old = "def f(\n    x,\n    eps=1e-6,  # 【工程层】 小到可以忽略\n    bias=True,\n):\n    return x\n"
    assert stale_notes(old, old.replace("1e-6", "0.1")) == ["小到可以忽略"]
    assert stale_notes(old, old.replace("True", "False")) == []


def test_a_layer_swapped_in_the_constructor():
    old = dedent("""
        from torch import nn
        class Net:
            def __init__(self):
                self.act = nn.ReLU()
            def forward(self, x):
                return self.act(x)
                # 【算法层】 负数置零
    """)
    assert stale_notes(old, old.replace("ReLU", "GELU")) == ["负数置零"]


def form(code):
    return statement_form(read_document(code.encode(), "x.py").statements[0].syntax)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("x = 'a' 'b'", 'x = "ab"'),
        ("x = f'{a!r:>{w}}' ' \\'b\\' {'", "x = f\"{a!r:>{w}} 'b' {{\""),
        ("x = 0XFF + 1E3 + .5", "x = 0xff + 1000.0 + 0.5"),
        ("x = u'\\u00E9\\d'", "x = 'é\\\\d'"),
        ("class A(): pass", "class A: pass"),
        ("del (a, b)", "del a, b"),
        ("with (a as b, c as d,): pass", "with a as b, c as d: pass"),
        ("x: int = (yield)", "x = yield"),
        ("x = a[1:2:]", "x = a[1 : 2]"),
        ("f = lambda a, *b,: (a)", "f = lambda a, *b: a"),
        ("x = [*(a), (b)]", "x = [*a, b,]"),
    ],
)
def test_spellings_of_one_form(left, right):
    assert form(left) == form(right)


TEMPLATES = [
    "({})+({})", "({})*({})", "f({},{})", "f({})({})", "f({},k={})", "f(*({}),{})", "f({},**({}))",
    "a[({}):]", "a[:({})]", "[{},{}]", "({},{})", "-({})", "({}).a", "({})<({})", "a if ({}) else ({})",
]  # fmt: skip
EXPRESSIONS = st.recursive(
    st.sampled_from(["a", "b", "1", "2", "'s'", "None"]),
    lambda inner: st.builds(str.format, st.sampled_from(TEMPLATES), inner, inner),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(EXPRESSIONS, EXPRESSIONS)
def test_forms_agree_with_pythons_own_tree(left, right):
    tree, other = (ast.parse(f"x = {code}") for code in (left, right))
    assert form(f"x = {left}") == form(ast.unparse(tree))
    assert (form(f"x = {left}") == form(f"x = {right}")) == (ast.dump(tree) == ast.dump(other))
