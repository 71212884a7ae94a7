import ast
import io
import subprocess
import sys
import tokenize
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint import fix_source
from annolint.errors import UnreadableSource
from annolint.source.limits import MAX_CHAIN_LENGTH, MAX_FILE_BYTES, MAX_TOKENS
from annolint.source.reader import read_document
from annolint.source.scanner import scan

CLAUSES = ("else", "except", "finally", "case")


def assert_agrees_with_python(source):
    document = read_document(source.encode(), "m.py")
    nodes = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.stmt)]
    statements = [s for s in document.statements if s.kind not in CLAUSES]
    assert sorted(s.line for s in statements) == sorted(node.lineno for node in nodes)
    tokens = tokenize.generate_tokens(io.StringIO(source).readline)
    comments = [(*token.start, token.string) for token in tokens if token.type == tokenize.COMMENT]
    assert [comment[:3] for comment in document.comments] == comments


@pytest.mark.parametrize("module", [ast, tokenize, subprocess])
def test_positions_in_real_files(module):
    assert_agrees_with_python(Path(module.__file__).read_text(encoding="utf-8"))


PIECES = [
    "a = 1", "a = 1; b = 2", "# 注释 ' \" (", "", "\f", "a = '#'  # real", 'a = """\n# no\n"""',
    "a = (  # (\n  1,\n  # inner\n)", "a = 1 + \\\n  2", "if a: b = 1", "a = f'{b:#x} {{#'  # c",
    "a = f'{b!r:>{c}}' '\\''", 'a = rf"\\{b}#"', "a = f'{d[\"#\"]}'", "a = f'\\N{DASH}#'".replace("DASH", "EM DASH"),
    "@a\n# between\n@b(\n)\ndef f(): pass", "try:\n  a\nexcept E:\n  b\nelse:\n  c\nfinally:\n  d",
    "if a:\n\tb\nelif c:\n\td\nelse:\n\tif e: f", "match a:\n  case {1: b}:\n    c", "a = '\u2028'  # \u2028 x",
    "class A:\n  '''x'''\n  async def f(self):\n    async with a as b: pass", "a = f'{b:{c}}{{'  # }",
    "a = b if'#'else f'''{c}'#\n'''", "a = lambda: {1: b[1:2]}", "a = f\"{b:'>9}\"  # quote as fill",
]  # fmt: skip


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=8), st.sampled_from(["", "\n"]))
def test_positions_in_any_mix_of_statements(pieces, ending):
    assert_agrees_with_python("\n".join(pieces) + ending)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.text("af'\"{}()[]:#\\\n\r\t \f\0=【】", max_size=25))
def test_any_text_is_read_or_refused(text):
    try:
        document = read_document(text.encode(), "m.py")
    except UnreadableSource as error:
        assert error.line >= 1
    else:
        assert "".join(document.lines) == text


def test_nested_quotes_of_newer_pythons():
    document = read_document(b'a = f"{"(#".join(b)}"  # real\nc = 1\n', "m.py")
    assert [comment.text for comment in document.comments] == ["# real"]
    assert [statement.line for statement in document.statements] == [1, 2]


@pytest.mark.parametrize(
    "code",
    [
        "type A[T: int = int, *Ts = *tuple[int], **P = [int]] = list[T]",
        "class A[T = int](B[T]): pass",
        's = f"{\n    x  # why\n:{"#"}x}"',
        "s = (t'a {x!r} #'\n     Rt'\\{x}' TR'{t'a' t'b'}')",
        "try: pass\nexcept A, B: pass",
        "a = 1  # \0",
    ],
)
def test_what_this_python_may_not_parse_is_checked_and_fixed(code):
    fixed = fix_source(f"{code}\ny = 1  #【工程层】 复用KV缓存\n")
    assert fixed == f"{code}\ny = 1  # 【工程层】 复用键值缓存\n"


def test_prose_and_commas_are_not_tokens():
    prose = f'"""{"a " * MAX_TOKENS}"""\n' + f"# {'b ' * 1000}\n" * (MAX_TOKENS // 1000)
    assert len(scan(prose + f"x = [{'0.5,' * (MAX_TOKENS // 2)}]\n").logical_lines) == 2


N = 50_000
TOO_MUCH = {
    "sum": "x = " + "+".join("a" * N),
    "sum in an f-string": "x = f'{" + "+".join("a" * N) + "}'",
    "sum over lines": "x = (a\n" + "+ a  # c\n" * N + ")",
    "sums in sums": "x = " + "(" * 50 + "a" + ("+a" * 1000 + ")") * 50,
    "unclosed sum": "x = (" + "a+" * N,
    "calls": "x = a" + ".b()" * N,
    "semicolons": "a, b = 1, 2; " * N,
    "not": "x = " + "not " * N + "a",
    "lambda": "x = " + "lambda a, b: " * N + "a",
    "for": "x = [a " + "for a, b in c " * N + "]",
    "strings": "x = (" + "'a' " * N + ")",
    "brackets": "x = " + "[" * N + "]" * N,
    "f-strings": "x = " + "f'{" * N,
    "elif": "if a: pass\n" + "elif a:\n  if b: pass\n  elif c: pass\n" * 5000,
    "comment": "# " + "长" * N,
    "lines": "x=1\n" * (MAX_FILE_BYTES // 4),
    "tokens": "x=f(a,b)+1\n" * 50_000,
    "tokens in one statement": "x = [" + "f(a)," * MAX_TOKENS + "]",
    "blank lines": "\n" * MAX_FILE_BYTES,
    "size": "x = 1\n" * (MAX_FILE_BYTES // 6 + 1),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_limits_refuse_without_killing_the_process(kind, tmp_path):
    (tmp_path / "big.py").write_text(TOO_MUCH[kind], encoding="utf-8")
    command = [sys.executable, "-m", "annolint", "check", "--no-cache", "big.py"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "")
    assert "AL001" in result.stdout
    assert "limit" in result.stdout


@pytest.mark.parametrize(
    "source",
    [
        "x = " + "+".join("a" * (MAX_CHAIN_LENGTH - 1)),
        "x = [" + "-1, " * 3 * MAX_CHAIN_LENGTH + "]",
        "x = f'" + "a + b. " * MAX_CHAIN_LENGTH + "{c}'",
        "if a: x = 1\n" + "elif a: x = 1\n" * (MAX_CHAIN_LENGTH - 1) + "x = 2",
    ],
    ids=["sum", "list", "prose", "elif"],
)
def test_long_code_within_the_limits_is_checked(source, lint):
    found = lint(source + "\n# 【数据流层】 y.shape=(B, D) | dtype=model\n")
    assert [code for code, _, _ in found] == ["AL402"]


@pytest.mark.parametrize(
    ("data", "line", "cause"),
    [
        ("a = 1\nb = 2\n# 中文\n".encode("gbk"), 3, "coding: gbk"),
        ("# 中文\n".encode("gbk"), 1, "coding: gbk"),
        ("a = 1\n".encode("utf-16"), 1, "save it as UTF-8"),
        (b"# coding: nonesuch\n", 1, "nonesuch"),
        (b"# coding: hex\n", 1, "hex"),
        ("a = 1\nf（a)\n".encode(), 2, "U+FF08"),
        ("# coding: gbk\n# 中\n".encode(), 1, "saved as UTF-8 but declares gbk"),
        ("# coding: latin-1\n# 【工程层】 复用\n".encode(), 1, "saved as UTF-8 but declares"),
        (b"type X[T = int] = T\na = 1\nb = 2\nc = = 1\n", 4, "syntax error"),
        (b"a = (1\nb = 2\nc = 3\nd = 4\n", 1, "never closed"),
        (b"a = 1\n(b): int = 1\n", 2, "libcst"),
    ],
)
def test_unreadable_files_name_the_cause(data, line, cause):
    with pytest.raises(UnreadableSource) as caught:
        read_document(data, "m.py")
    assert caught.value.line == line
    assert cause in caught.value.reason.en
