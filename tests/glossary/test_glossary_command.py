import json
import subprocess
import sys
from pathlib import Path

import pytest

from annolint.cli import main
from annolint.glossary import load_glossary

DOCS = Path(__file__).parents[2] / "docs" / "glossary.md"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def use_glossary(content):
    Path("annolint.toml").write_text('glossary = ["terms.toml"]\n')
    Path("terms.toml").write_text(content, encoding="utf-8")


def codespell(capsys, text, *options):
    assert main(["glossary", "--format", "codespell"]) == 0
    Path("terms.txt").write_text(capsys.readouterr().out, encoding="utf-8")
    Path("a.py").write_text(text, encoding="utf-8")
    command = [sys.executable, "-Xutf8", "-m", "codespell_lib", "-D", "terms.txt", *options, "a.py"]
    return subprocess.run(command, capture_output=True, encoding="utf-8", check=False)


def test_lists_every_term(capsys):
    assert main(["glossary"]) == 0
    output = capsys.readouterr().out
    assert all(term.definition in output for term in load_glossary().terms)


def test_search(capsys):
    assert main(["glossary", "kv", "cache"]) == 0
    assert capsys.readouterr().out.startswith("键值缓存  KV cache\n")


def test_no_match(capsys):
    assert main(["glossary", "zzz", "--format", "json"]) == 1
    output = capsys.readouterr()
    assert json.loads(output.out) == {"terms": []}
    assert "zzz" in output.err


def test_the_documented_project_file_works(capsys):
    examples = DOCS.read_text(encoding="utf-8").split("```toml\n")
    use_glossary(examples[2].partition("```")[0])
    assert main(["glossary", "--format", "json"]) == 0
    terms = {term["en"]: term for term in json.loads(capsys.readouterr().out)["terms"]}
    assert terms["draft model"]["variants"] == ["草案模型"]
    assert terms["token"]["zh"] == "标记"
    assert "Transformer" not in terms


@pytest.mark.parametrize("command", [["glossary"], ["check", "a.py"]])
def test_a_broken_glossary_is_exit_2(capsys, command):
    use_glossary("[terms.a]\nzh = 1\n")
    Path("a.py").write_text("x = 1\n")
    assert main(command) == 2
    assert "terms.toml: glossary term `a`: `zh` must be" in capsys.readouterr().err


def test_codespell_finds_the_exported_variants(capsys):
    result = codespell(capsys, "# KV缓存\n# 因果面具，均方根正则化\n")
    assert result.returncode == 65
    assert [line.split()[1] for line in result.stdout.splitlines()] == [
        "KV缓存", "因果面具", "均方根正则化",
    ]  # fmt: skip


def test_codespell_rewrites_only_what_is_certain(capsys):
    codespell(capsys, "# KV缓存，均方根正则化\n", "-w")
    assert Path("a.py").read_text(encoding="utf-8") == "# 键值缓存，均方根正则化\n"


def test_codespell_leaves_ordinary_prose(capsys):
    prose = "# 查询，键，值，k 值，关键，阈值，查询表，query key value KV RoPE Transformer\n"
    entries = (" ".join((*term.full_names, term.definition)) for term in load_glossary().terms)
    assert codespell(capsys, prose + "\n".join(entries)).returncode == 0


def test_codespell_gets_no_form_that_the_project_allows(capsys):
    use_glossary('[terms.Transformer]\nexceptions = ["变压器"]\n')
    assert codespell(capsys, "# 变压器\n").returncode == 0
