from inspect import cleandoc
from pathlib import Path

import pytest

from annolint.rules import all_rules
from annolint.settings import KEYS

FIXTURES = Path(__file__).parents[1] / "fixtures" / "rules"
# These need a history or a run, and their own tests run their examples.
NEED_MORE_THAN_SOURCE = {"AL404", "AL405", "AL601", "AL602"}
STATIC = [rule for rule in all_rules() if rule.code not in NEED_MORE_THAN_SOURCE]


@pytest.mark.parametrize("rule", STATIC, ids=lambda rule: rule.name)
def test_documented_examples(rule, lint):
    if rule.name == "misspelling":
        pytest.importorskip("codespell_lib")
    bad = lint(cleandoc(rule.bad), extend_select=(rule.code,))
    assert {code for code, _, _ in bad} == {rule.code}
    assert lint(cleandoc(rule.good), extend_select=(rule.code,)) == []


@pytest.mark.parametrize("rule", all_rules(), ids=lambda rule: rule.name)
def test_rule_command_prints_documentation_and_examples(rule, cli):
    by_name, by_code = cli("rule", rule.name), cli("rule", rule.code)
    assert by_name == by_code
    for part in (rule.doc, rule.bad, rule.good):
        assert cleandoc(part).strip() in by_name.out


def test_unknown_rule_gets_a_suggestion(cli):
    result = cli("rule", "low-densty")
    assert result.status == 2
    assert "did you mean `low-density`" in result.err


@pytest.mark.parametrize("language", ["en", "zh"])
def test_rendered_findings(language, write, cli):
    write("model.py", (FIXTURES / "faulty.py").read_bytes())
    expected = (FIXTURES / f"faulty.{language}.txt").read_text(encoding="utf-8")
    assert cli("check", "--language", language).out == expected


def test_every_setting_is_listed(cli):
    listing = cli("rule", "--settings").out
    assert all(f"| `{key}` |" in listing for key in KEYS)
