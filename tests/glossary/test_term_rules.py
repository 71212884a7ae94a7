import sys

import pytest

from annolint import check_source, engine
from annolint.errors import AnnolintError
from annolint.settings import Settings
from annolint.source.reader import read_document

MODEL = "class Net:\n    def forward(self, q):\n        return q  # {}\n"
TYPO = "recieve"  # codespell:ignore


def analyze(source, code, **settings):
    data = source if isinstance(source, bytes) else source.encode()
    return engine.analyze(read_document(data, "net.py"), Settings(select=(code,), **settings))


def places(source, code, **settings):
    return [(f.line, f.column, f.end_column) for f in analyze(source, code, **settings).findings]


def test_wrong_term_in_a_plain_comment_of_a_model_file():
    assert places(MODEL.format("query: 查询"), "AL301") == [(3, 28, 30)]


def test_wrong_term_needs_a_model_or_a_tagged_note():
    script = "x = 1  # 清空KV缓存\n"
    assert places(script, "AL301") == []
    assert places(script + "y = 2  # 【工程层】 只算一次\n", "AL301") == [(1, 12, 16)]


def test_wrong_term_ignores_strings():
    assert places(MODEL.format("输出") + 'NAME = "# KV缓存"\n', "AL301") == []


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
def test_wrong_term_fixes_continuation_lines(encoding):
    source = f"# coding: {encoding}\r\nx = 1\r\n# 【工程层】 KV 缓存很大，\r\n# 先更新 KV 缓存再算查询q\r\n"
    after = engine.fix(analyze(source.encode(encoding), "AL301"))
    expected = "# 【工程层】 键值缓存很大，\r\n# 先更新键值缓存再算查询向量q\r\n"
    assert after.context.document.data.endswith(expected.encode(encoding))
    assert after.findings == []


def test_an_ambiguous_term_is_reported_and_left():
    (finding,) = analyze(MODEL.format("均方根正则化"), "AL301").findings
    assert not finding.fixable
    assert "均方根归一化" in finding.message.zh


def test_english_comments_never_load_the_glossary():
    assert "glossary" not in vars(analyze(MODEL.format("the query"), "AL301").context)


def test_each_abbreviation_is_reported_once_at_its_first_use():
    source = "x = 1  # 【工程层】 先做RoPE，再做 ＭＬＡ\ny = 2  # 【工程层】 RoPE 不含参数\n"
    assert places(source, "AL302") == [(1, 18, 22), (1, 26, 29)]


@pytest.mark.parametrize(
    "introduction",
    [
        "# 旋转位置编码\n",
        "# 解耦旋转位置编码\n",
        "# 旋转位置嵌入\n",
        "# 旋转位置\n# 编码\n",
        '"""Rotary Positional\n    Embeddings."""\n',
    ],
)
def test_the_full_name_may_stand_anywhere_in_the_prose(introduction):
    assert places(f"{introduction}\nx = 1  # 【工程层】 RoPE 不含参数\n", "AL302") == []


def test_a_string_introduces_nothing():
    assert places('x = "旋转位置编码"  # 【工程层】 RoPE 不含参数\n', "AL302") == [(1, 23, 27)]


@pytest.mark.parametrize(
    "comment",
    [
        "RoPE 不含参数",
        "【工程层】 见 MLA.forward、apply_RoPE、`MTP` 和 rope",
        "【工程层】 MLP 和 MoE",
    ],
)
def test_no_introduction_needed(comment):
    assert places(f"x = 1  # {comment}\n", "AL302") == []


@pytest.mark.parametrize("word", [TYPO, TYPO.title(), TYPO.upper(), "ｒｅｃｉｅｖｅ"])
def test_typo_inside_chinese(word):
    (finding,) = analyze(f"x = 1  # 𝑥 这里{word}数据\n", "AL303").findings
    assert (finding.column, finding.end_column) == (14, 21)
    assert finding.message.en == f"`{word}` is misspelled; did you mean `receive`?"


def test_several_suggestions():
    (finding,) = analyze("x = 1  # 这里lable数据\n", "AL303").findings
    assert "`label` / `ladle`" in finding.message.en


@pytest.mark.parametrize(
    "source",
    [
        f"def {TYPO}(): ...  # 调用{TYPO}\n",
        f"x = sock.{TYPO}()  # {TYPO.title()} it\n",
        f"x = 1  # {TYPO}_data, {TYPO}Data, {TYPO}2, sock.{TYPO}, `{TYPO}`\n",
        f"x = 1  # https://example.org/{TYPO} data/{TYPO}/raw\n",
        f"x = 'to {TYPO}'  # it doesn’t，维度nd，缩写TEH\n",
    ],
)
def test_names_are_no_typos(source):
    assert places(source, "AL303") == []


def test_a_typo_in_a_docstring_excuses_nothing():
    assert places(f'"""We {TYPO}."""\n# {TYPO}\n', "AL303") == [(2, 3, 10)]


def test_known_words():
    assert places(f"x = 1  # {TYPO}\n", "AL303", known_words=(TYPO.title(),)) == []


def test_misspelling_is_opt_in_and_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "codespell_lib", None)
    assert check_source(f"x = 1  # {TYPO}\n") == []
    with pytest.raises(AnnolintError, match="pip install codespell"):
        analyze("x = 1\n", "AL303")
