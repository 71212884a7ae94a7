import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.errors import UnreadableSource
from annolint.source.form import statement_form
from annolint.source.reader import read_document
from annolint.source.rereading import reread

BLOCKS = [
    "def f(x):\n    y = g(x)\n    # 【算法层】 y 是平滑的\n",
    "def f(x):\n    y = h(x)\n",
    "    z = 1\n",
    "@mark(\n1)\n",
    "class A:\r\n\tx = 1\r\n",
    "class\tB: pass\n",
    "async def g(): a; b\n",
    "if x:\n    def f(): pass\n",
    "else:\n    y = 2\n",
    'text = """\ndef f(x):\n"""\n',
    "# 【结构层】 说明\n\n",
    "\fdef k(): pass\n",
    "x = \\\n1",
    "\n",
]
SOURCES = st.lists(st.sampled_from(BLOCKS), max_size=5).map(lambda parts: "".join(parts).encode())
KNOWN = read_document("".join(BLOCKS[:1] + BLOCKS[3:]).encode(), "net.py")


def outline(document):
    return (
        [
            (s.kind, s.first_line, s.last_line, statement_form(s.syntax))
            for s in document.statements
        ],
        [(n.text, n.statement and n.statement.line) for n in document.notes],
        (document.path, document.lines, document.encoding, document.placement),
    )


@settings(derandomize=True, max_examples=300, deadline=None)
@given(SOURCES)
def test_it_agrees_with_a_full_read(data):
    try:
        expected = read_document(data, "net.py")
    except UnreadableSource:
        with pytest.raises(UnreadableSource):
            reread(KNOWN, data, "auto")
    else:
        assert outline(reread(KNOWN, data, "auto")) == outline(expected)


def test_an_unchanged_definition_is_not_parsed_again():
    document = reread(KNOWN, f"import os\n{BLOCKS[0]}".encode(), "auto")
    assert document.statements[1].syntax.node is KNOWN.statements[0].syntax.node
