from collections import Counter

import pytest

from annolint.glossary import glossary_files, load_glossary
from annolint.glossary.lookup import apply_fixes
from annolint.glossary.schema import read_entries
from annolint.glossary.text import fold

GLOSSARY = load_glossary()


def test_every_bundled_file_is_read_and_no_term_is_lost():
    files = glossary_files()
    assert set(files) == set(files[0].parent.glob("*.toml"))
    assert sum(len(read_entries(path)) for path in files) == len(GLOSSARY.terms) >= 100


@pytest.mark.parametrize(
    ("name", "zh"),
    [
        ("query", "查询向量"),
        ("key", "键向量"),
        ("value", "值向量"),
        ("RoPE", "旋转位置编码"),
        ("KV cache", "键值缓存"),
        ("sliding window", "滑动窗口"),
        ("token", "词元"),
    ],
)
def test_fixed_translations(name, zh):
    assert GLOSSARY.search(name)[0].zh == zh


def test_definitions_are_one_sentence_in_our_own_terms():
    for term in GLOSSARY.terms:
        assert term.definition.endswith("。"), term.en
        assert term.definition.count("。") == 1, term.en
        assert GLOSSARY.find_wrong(f"{term.zh}：{term.definition}") == (), term.en


def test_no_two_terms_share_a_name():
    names = Counter(name for term in GLOSSARY.terms for name in set(map(fold, term.full_names)))
    assert [name for name, count in names.items() if count > 1] == []


def test_every_variant_is_found_and_fixed():
    for term in GLOSSARY.terms:
        for wrong, right in term.corrections.items():
            found = GLOSSARY.find_wrong(wrong)
            assert [item.term for item in found] == [term], wrong
            assert apply_fixes(wrong, found) == (right or wrong)


def test_every_exception_holds_a_form_of_its_term():
    for term in GLOSSARY.terms:
        forms = [fold(form) for form in (*term.full_names, *term.corrections, *term.short)]
        for exception in term.exceptions:
            assert any(form in fold(exception) for form in forms), exception
            assert GLOSSARY.find_wrong(exception) == (), exception
