"""Where notes go. The samples are made up, so that no run is needed."""

import subprocess
import sys
import textwrap

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.annotate.drafts import draft_notes
from annolint.annotate.writing import write_notes
from annolint.batch import Options, Task, check_task
from annolint.errors import AnnolintError
from annolint.runtime.flow.recorder import Sample, Site
from annolint.runtime.flow.shadows import Precision, Source
from annolint.runtime.flow.terms import InputAxis, Origin, symbol
from annolint.settings import Settings
from annolint.source.reader import read_document

BATCH = symbol(Origin.INPUT, InputAxis("ids", 0, 2), 2)
FACTS = "shape=(B,) | dtype=model"


def annotate(source, placement="auto"):
    data = textwrap.dedent(source).lstrip("\n").encode() if isinstance(source, str) else source
    document = read_document(data, "model.py", placement)
    observations = {}
    for statement in (s for s in document.statements if s.kind == "assign"):
        targets = sorted(statement.syntax.assigns)
        for place, target in enumerate(targets):
            sample = Sample(
                (BATCH,), Precision("float32", Source.MODEL), {}, {"ids.shape[0]": BATCH},
                dict.fromkeys(document.legend, BATCH), {}, True, False, len(targets) > 1,
            )  # fmt: skip
            observations[Site("model.py", statement.line, 0, place, target)] = [sample]
    legend = {name: entry.meaning for name, entry in document.legend.items()}
    return write_notes(document, *draft_notes(document, observations, legend), placement).document


def text(document):
    return "".join(document.lines)


def codes(document, placement="auto"):
    task = Task("model.py", Settings(placement=placement), Options(), data=document.data)
    return [finding.code for finding in check_task(task).findings]


def formatted(data):
    command = [sys.executable, "-m", "ruff", "format", "--isolated", "-"]
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def test_notes_go_below_and_the_legend_above_the_first_definition():
    document = annotate("""
        import torch


        # About f.
        def f(ids):
            a = g(ids)
            # About b.
            b, c = g(a)
        """)
    assert text(document) == textwrap.dedent(f"""\
        import torch


        # 【数据流层】 图例：B=ids.shape[0]


        # About f.
        def f(ids):
            a = g(ids)
            # 【数据流层】 a.{FACTS}

            # About b.
            b, c = g(a)
            # 【数据流层】 b.{FACTS}
            # 【数据流层】 c.{FACTS}
        """)


def test_a_reassigned_parameter_is_not_described_above_the_first_statement():
    long = "g(ids, a_rather_long_argument, and_one_more_of_them)"
    source = f"def f(ids):\n    ids = g(ids)\n\n\ndef h(ids):\n    ids = {long}\n"
    document = annotate(source, "above")
    assert f"    ids = g(ids)  # 【数据流层】 ids.{FACTS}\n" in text(document)
    assert f"    # 【数据流层】 {FACTS}\n    ids = {long}\n" in text(document)
    assert formatted(document.data) == document.data


def test_plain_comments_that_stand_below_keep_their_statement():
    document = annotate("""
        def f(ids):
            a = g(ids)
            # a: (n,)
            b = g(a)
            # b: (n,)
        """)
    plain = [(note.text, document.code(note.statement)) for note in document.notes if not note.tag]
    assert [(words[0], code.split()[0]) for words, code in plain] == [("a", "a"), ("b", "b")]
    assert text(document).count(FACTS) == 2


def test_a_name_that_comments_use_freely_is_not_given_a_meaning():
    document = annotate("def f(ids):\n    a = g(ids)  # (B, T)\n")
    assert list(document.legend) == ["Bs"]
    assert "a.shape=(Bs,)" in text(document)


def test_one_line_blocks_and_semicolons():
    document = annotate("def f(ids):\n    if ids: a = g(ids)\n    b = g(a); c = g(b)\n")
    assert f"if ids: a = g(ids)  # 【数据流层】 a.{FACTS}" in text(document)
    assert text(document).endswith("b = g(a); c = g(b)\n")


@pytest.mark.parametrize(
    ("head", "encoding", "newline"),
    [("", "utf-8-sig", "\r\n"), ("#!/usr/bin/env python\n# coding: gbk\n", "gbk", "\n")],
)
def test_encoding_and_line_ends_are_kept(head, encoding, newline):
    source = f"{head}def f(ids):\n\ta = g(ids)".replace("\n", newline)
    document = annotate(source.encode(encoding))
    expected = f"\ta = g(ids){newline}\t# 【数据流层】 a.{FACTS}"
    assert document.data.decode(encoding).endswith(expected)
    assert document.data.startswith(head.encode(encoding))


def test_a_file_that_cannot_hold_chinese_is_refused():
    with pytest.raises(AnnolintError, match="cannot encode"):
        annotate(b"# coding: latin-1\ndef f(ids):\n    a = g(ids)\n")


PIECES = [
    "ids = g(ids)",
    "a = g(ids)",
    "a, b = g(ids)",
    "b = g(ids)  # plain",
    "# plain\nc = g(ids)",
    "# pylint: disable-next=invalid-name\nc = g(ids)",
    "d = g(\n    ids,\n)",
    "if ids:\n    a = g(ids)\nelse:\n    # plain\n    b = g(ids)",
    "for a in ids:\n    a = g(a)",
    "g(ids)",
    "NOTED",
]
NOTED = {
    "below": "e = g(ids)\n# 【数据流层】 e.shape=(n,) | dtype=model",
    "above": "g(ids)\n# 【数据流层】 e.shape=(n,) | dtype=model\ne = g(ids)",
}


@settings(derandomize=True, max_examples=80, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=6), st.sampled_from(list(NOTED)))
def test_any_layout_is_annotated_once_and_cleanly(pieces, side):
    body = "\n".join([*pieces, "NOTED"]).replace("NOTED", NOTED[side])
    source = f"import torch\n\n\ndef f(ids):\n{textwrap.indent(body, '    ')}\n".encode()
    document = annotate(source)
    assert document.placement == read_document(source, "model.py").placement == side
    assert codes(document) == []
    assignments = [s for s in document.statements if s.kind == "assign"]
    assert all(any(note.claims for note in s.notes) for s in assignments)
    assert annotate(document.data).data == document.data


@pytest.mark.parametrize("side", ["above", "below"])
def test_the_formatter_changes_nothing(side):
    body = textwrap.indent("\n".join(PIECES[:-1]), "    ")
    source = f'"""Doc."""\n\nimport torch\n\n\ndef f(ids):\n{body}\n\n\ndef h(ids):\n{body}\n'
    document = annotate(formatted(source.encode()), side)
    assert formatted(document.data) == document.data
    assert codes(document, side) == []
