import subprocess
import sys

import pytest

from annolint.errors import AnnolintError
from annolint.glossary import glossary_files, load_glossary
from annolint.glossary.lookup import apply_fixes

DRAFT = '[terms."draft model"]\nzh = "草稿模型"\nvariants = ["草案模型"]\n'


@pytest.fixture
def load(tmp_path):
    def load(content):
        path = tmp_path / "术语 表.toml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_glossary((path,))

    return load


def fixed(glossary, text):
    return apply_fixes(text, glossary.find_wrong(text))


def test_a_new_term_joins_the_bundled_ones(load):
    glossary = load(DRAFT)
    assert fixed(glossary, "草案模型的KV缓存") == "草稿模型的键值缓存"
    assert glossary.search("draft")[0].topic == "术语 表"


def test_bom_crlf_and_version_change_nothing(load):
    saved = ("version = 1\n" + DRAFT).replace("\n", "\r\n").encode("utf-8-sig")
    assert load(saved).terms == load(DRAFT).terms


def test_lists_add_and_other_keys_replace(load):
    glossary = load('[terms."kv cache"]\nvariants = ["键值暂存"]\ndefinition = "新。"')
    assert fixed(glossary, "键值暂存，KV缓存") == "键值缓存，键值缓存"
    assert glossary.search("KV cache")[0].definition == "新。"


def test_a_project_may_prefer_a_bundled_variant(load):
    glossary = load('[terms."KV cache"]\nzh = "KV 缓存"\nvariants = ["键值缓存"]')
    assert fixed(glossary, "更新键值缓存，KV缓存") == "更新 KV 缓存，KV缓存"


def test_a_renamed_term_is_fixed_to_its_new_name(load):
    glossary = load('[terms.token]\nzh = "标记"\nvariants = ["词元"]')
    assert fixed(glossary, "每个令牌，一个词元") == "每个标记，一个标记"


def test_a_project_term_wins_a_clash_with_a_bundled_one(load):
    glossary = load('[terms.cache]\nzh = "KV缓存"\nvariants = ["键值缓存"]')
    assert fixed(glossary, "键值缓存，KV缓存") == "KV缓存，KV缓存"
    assert "KV cache" not in [term.en for term in glossary.terms]


def test_an_alias_can_become_a_variant(load):
    glossary = load('[terms."mixture of experts"]\nvariants = ["专家混合"]')
    assert fixed(glossary, "专家混合层") == "混合专家层"


@pytest.mark.parametrize(
    "setting",
    ["enabled = false", 'exceptions = ["变压器"]', 'aliases = ["变压器"]', 'unless = ["巡检"]'],
)
def test_ways_to_allow_a_variant(load, setting):
    assert load(f"[terms.Transformer]\n{setting}").find_wrong("巡检变压器") == ()


def test_a_variant_inside_its_own_name_settles(load):
    glossary = load('[terms.a]\nzh = "草稿模型"\nvariants = ["草稿"]')
    assert fixed(glossary, "草稿，草稿模型") == "草稿模型，草稿模型"


def test_a_fix_that_would_need_another_is_withheld(load):
    glossary = load('[terms.a]\nzh = "甲"\nvariants = ["甲乙"]')
    assert fixed(glossary, "甲乙") == "甲"
    assert [wrong.replacement for wrong in glossary.find_wrong("甲乙乙")] == [None]


def test_an_edit_is_seen_and_an_unchanged_file_is_not_parsed_again(load):
    assert load(DRAFT) is load(DRAFT)
    assert fixed(load(DRAFT.replace("草稿", "起草")), "草案模型") == "起草模型"


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[terms", "invalid TOML"),
        (DRAFT.encode("gbk"), "UTF-8"),
        ("version = 2", "needs a newer annolint"),
        ('version = "1"', "must be a number"),
        ('[[term]]\nzh = "甲"', "did you mean `terms`"),
        ('[[terms]]\nzh = "甲"', "write each term as a table"),
        ('[terms]\na = "甲"', "`a`: write each term as a table"),
        (
            '[terms.a]\nzh = "甲"\nvariant = []',
            "`a`: unknown key `variant`; did you mean `variants`",
        ),
        ('[terms.a]\nzh = "甲"\nvariants = "乙"', "`a`: `variants` must be a list"),
        ('[terms.a]\nzh = "甲"\nvariants = [" "]', "`a`: `variants` must be a list with"),
        ('[terms.a]\nzh = "甲"\nvariants = ["rope"]', "English terms always pass"),
        ('[terms.a]\nzh = "甲\\nimport os"', "`a`: `zh` must be one line"),
        ('[terms.a]\nzh = "甲"\nrewrites = { "乙" = 1 }', "`a`: `rewrites` must be"),
        ('[terms.a]\nzh = "甲"\nintroduce = "yes"', "`a`: `introduce` must be true or false"),
        ('[terms.a]\nzh = "甲"\nintroduce = true', "needs an `abbreviation`"),
        ('[terms.a]\nzh = "甲"\nshort = ["乙"]', "`short` needs `cues`"),
        ('[terms."KV caches"]\nenabled = false', "did you mean `KV cache`"),
        ('[terms.a]\nzh = "甲"\n[terms.A]\nzh = "乙"', "`A`: it is defined twice"),
        ('[terms.a]\nzh = "甲"\nvariants = ["甲"]', "fixes would loop"),
        ('[terms."KV cache"]\nvariants = ["键值 缓存"]', "fixes would loop"),
        (
            '[terms]\na = { zh = "甲", variants = ["乙"] }\nb = { zh = "乙", variants = ["甲"] }',
            "`b`: `甲` is both a variant and a correct form of `a`, so fixes would loop",
        ),
        (
            '[terms]\na = { zh = "甲", variants = ["丙"] }\nb = { zh = "乙", variants = ["丙"] }',
            "`b`: `丙` is already a variant of `a`",
        ),
    ],
)
def test_a_broken_file_gives_one_clear_error(load, content, expected):
    with pytest.raises(AnnolintError, match=r"术语 表\.toml") as error:
        load(content)
    assert expected in str(error.value)
    assert "\n" not in str(error.value)


def test_a_missing_file_is_named(tmp_path):
    assert glossary_files((tmp_path / "gone.toml",))[-1] == tmp_path / "gone.toml"
    with pytest.raises(AnnolintError, match=r"gone\.toml: cannot read this glossary"):
        load_glossary((tmp_path / "gone.toml",))


def test_listing_the_files_does_not_import_the_matcher():
    code = (
        "import sys; from annolint.glossary import glossary_files; glossary_files();"
        "sys.exit('annolint.glossary.lookup' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
