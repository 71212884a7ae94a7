"""`check --since` and `author-mismatch` against real repositories."""

import io
import os
import shutil
import subprocess
import sys
from inspect import cleandoc
from pathlib import Path

import pytest

from annolint.rules import author_mismatch, stale_note

OLD = """\
def activate(gate, up):
    hidden = F.silu(gate) * up
    # 【算法层】 门是平滑的，负的输入也有梯度
    return hidden
"""
NEW = OLD.replace("silu", "relu")
OTHER = "def other(x):\n    return x\n"


@pytest.fixture
def found(cli):
    def found(*arguments):
        result = cli("check", "--format", "json", *arguments)
        assert result.status in (0, 1), result.err
        return [(f["code"], f["path"], f["line"]) for f in result.json["findings"]]

    return found


@pytest.fixture
def changed(write, commit):
    write("a.py", OLD)
    commit()
    write("a.py", NEW)


def test_the_finding_shows_old_and_new_code(changed, cli):
    result = cli("check", "--since", "HEAD")
    assert result.status == 1
    assert result.out.startswith("a.py:3:5: AL404 [stale-note] the statement changed")
    assert "| - hidden = F.silu(gate) * up\n    | + hidden = F.relu(gate) * up\n" in result.out
    assert "--accept a.py:3" in result.out


def test_a_long_statement_is_shown_where_it_differs(write, commit, cli):
    long = OLD.replace("* up", "* g(\n" + "".join(f"        a{n},\n" for n in range(60)) + "    )")
    write("a.py", long)
    commit()
    write("a.py", long.replace("a30", "b30"))
    out = cli("check", "--since", "HEAD").out
    assert "-     a30," in out and "+     b30," in out and "a59" not in out


def test_documented_examples(write, commit, found):
    rule = stale_note.RULE
    write("a.py", rule.bad.replace("relu", "silu"))
    commit()
    write("a.py", rule.bad)
    assert found("--since", "HEAD") == [("AL404", "a.py", 2)]
    write("a.py", rule.good)
    assert found("--since", "HEAD") == []


def test_the_cache_never_answers_for_history(changed, commit, found):
    assert found() == []
    assert found("--since", "HEAD") == [("AL404", "a.py", 3)]
    assert found() == []
    commit()
    assert found("--since", "HEAD") == []
    assert found("--since", "HEAD~1") == [("AL404", "a.py", 3)]


def test_a_branch_is_compared_with_the_merge_base(write, git, commit, found):
    write("a.py", OLD)
    write("b.py", OLD)
    commit()
    git("branch", "topic")
    write("b.py", NEW)
    commit()
    git("switch", "-q", "topic")
    assert found("--since", "main") == []
    write("a.py", NEW)
    commit()
    assert found("--since", "main") == [("AL404", "a.py", 3)]


@pytest.mark.parametrize("staged", [False, True])
@pytest.mark.parametrize("source", [OLD, NEW])
def test_a_renamed_file(staged, source, changed, write, git, found):
    os.remove("a.py")
    write("模型/b c.py", source)
    if staged:
        git("add", "-A")
    assert found("--since", "HEAD") == [("AL404", "模型/b c.py", 3)] * (source == NEW)


@pytest.mark.parametrize("source", [OLD, NEW])
def test_code_that_moved_to_another_file(source, write, commit, found):
    write("a.py", OLD + OTHER)
    write("b.py", OTHER)
    commit()
    write("a.py", OTHER)
    write("b.py", OTHER + source)
    assert found("--since", "HEAD") == [("AL404", "b.py", 5)] * (source == NEW)


def test_a_copy_is_new_code(changed, write, found):
    write("a.py", OLD)
    write("b.py", NEW)
    assert found("--since", "HEAD") == []


def test_a_constant_that_moved_to_another_file(write, commit, found):
    use = "def f(x):\n    return x + EPS\n    # 【工程层】 加上 EPS，即 1e-6，防止除零\n"
    write("a.py", "EPS = 1e-6\n" + use)
    commit()
    write("a.py", "from b import EPS\n" + use)
    write("b.py", "EPS = 1e-6\n")
    assert found("--since", "HEAD") == []


def test_a_rename_made_in_another_file(write, commit, found):
    user = "from b import other\n" + OLD.replace("* up", "* other(up)")
    write("a.py", user)
    write("b.py", OTHER)
    commit()
    write("a.py", user.replace("other", "same"))
    assert found("--since", "HEAD", "a.py") == [("AL404", "a.py", 4)]
    write("b.py", OTHER.replace("other", "same"))
    assert found("--since", "HEAD", "a.py") == []


def test_encodings_and_line_ends(write, commit, found):
    write("a.py", ("# coding: gbk\n" + OLD).replace("\n", "\r\n").encode("gbk"))
    commit()
    write("a.py", OLD.encode("utf-8-sig"))
    assert found("--since", "HEAD") == []
    write("a.py", NEW.encode("utf-8-sig"))
    assert found("--since", "HEAD") == [("AL404", "a.py", 3)]


def test_an_unreadable_old_version_is_no_finding(write, commit, found):
    write("a.py", OLD + "def (")
    commit()
    write("a.py", NEW)
    assert found("--since", "HEAD") == []


def test_other_folders_workers_and_standard_input(changed, write, found, monkeypatch):
    for name in "bc":
        write(f"sub/{name}.py", "x = 1\n" * 12_000)
    monkeypatch.chdir("sub")
    assert found("--since", "HEAD", "--jobs", "2", "..") == [("AL404", "../a.py", 3)]
    write("a.py", OLD)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(NEW.encode())))
    assert found("--since", "HEAD", "-", "--stdin-filename", "../a.py") == [("AL404", "../a.py", 3)]


def test_fixing_does_not_clear_a_stale_note(write, commit, found):
    write("a.py", OLD.replace("# 【", "#【"))
    commit()
    write("a.py", NEW.replace("# 【", "#【"))
    assert found("--since", "HEAD", "--fix") == [("AL404", "a.py", 3)]
    # The note goes up a line, and the file gains a first line that declares its placement.
    assert found("--since", "HEAD", "--move-notes", "above") == [("AL404", "a.py", 3)]


def test_a_suppression_is_never_unused(write, commit, found):
    write("a.py", OLD.replace("* up", "* up  # annolint: ignore[stale-note] any gate will do"))
    commit()
    assert found() == found("--since", "HEAD") == []


def test_the_first_commit(write, git, found):
    write("a.py", OLD)
    git("add", "-A")
    assert found("--since", "HEAD") == []


@pytest.mark.parametrize(
    "revision", ["trunk", "HEAD~5", "--output=x", "HEAD:a.py", "a..b", "^HEAD"]
)
def test_an_unknown_revision(revision, changed, cli):
    result = cli("check", f"--since={revision}")
    assert (result.status, result.out) == (2, "")
    assert f"unknown revision `{revision}`" in result.err


def test_a_shallow_clone(changed, git, commit, cli, tmp_path, monkeypatch):
    git("branch", "old")
    commit()
    git("clone", "-q", "--depth=1", "--no-single-branch", tmp_path.as_uri(), "clone")
    monkeypatch.chdir("clone")
    assert cli("check", "--since", "HEAD").status == 0
    assert "did you mean `origin/old`" in cli("check", "--since", "old").err
    for option in ("--since=HEAD~1", "--since=origin/old", "--select=author-mismatch"):
        result = cli("check", option)
        assert result.status == 2
        assert "shallow clone" in result.err and "fetch-depth: 0" in result.err


def test_no_repository(write, cli):
    write("a.py", OLD)
    for option in ("--since=HEAD", "--select=AL405"):
        result = cli("check", option)
        assert result.status == 2 and "not in a git repository" in result.err
    assert cli("check", "--select=AL4").status == 0
    assert "needs `--since REV`" in cli("check", "--select=stale-note").err


def test_no_git(changed, cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    result = cli("check", "--since", "HEAD")
    assert result.status == 2 and "needs git" in result.err


def test_the_hook_under_real_pre_commit(write, git, tmp_path_factory, monkeypatch):
    pytest.importorskip("pre_commit")
    monkeypatch.setenv("PRE_COMMIT_HOME", str(tmp_path_factory.mktemp("hooks")))
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    entry = f"{sys.executable} -m annolint check --force-exclude --since HEAD --select stale-note"
    hook = f"{{id: drift, name: drift, entry: '{entry}', language: system, types: [python]}}"
    write(".pre-commit-config.yaml", f"repos: [{{repo: local, hooks: [{hook}]}}]")
    subprocess.run([sys.executable, "-m", "pre_commit", "install"], check=True, capture_output=True)
    write("sub/a.py", OLD)
    git("add", "-A")
    git("commit", "-m", "First")
    write("sub/a.py", NEW)
    refused = git("commit", "-am", "Second", check=False)
    assert refused.returncode and "sub/a.py:3:5: AL404" in refused.stderr
    subprocess.run([*entry.split(), "--accept", "sub/a.py:3"], check=True, capture_output=True)
    git("add", "-A")
    git("commit", "-m", "Second")


class TestAuthorMismatch:
    SECOND = "--author=Second <second@example.invalid>"

    @pytest.fixture
    def mismatches(self, write, commit, found):
        write("a.py", cleandoc(author_mismatch.RULE.bad).split("\n")[0] + "\n")
        commit(self.SECOND)
        return lambda *more: found("--extend-select", "author-mismatch", *more)

    def test_documented_examples(self, mismatches, write, commit, found):
        write("a.py", author_mismatch.RULE.bad)
        assert mismatches() == [("AL405", "a.py", 2)]
        commit()
        assert mismatches() == [("AL405", "a.py", 2)]
        assert found() == []
        write("a.py", author_mismatch.RULE.good)
        assert mismatches() == []

    def test_history_is_read_afresh(self, mismatches, write, git, commit):
        write("a.py", author_mismatch.RULE.bad)
        commit()
        assert mismatches()
        git("commit", "--amend", "--no-edit", self.SECOND)
        assert mismatches() == []

    def test_mailmap_and_untracked_files(self, mismatches, write):
        write("a.py", author_mismatch.RULE.bad)
        write(".mailmap", "Second <second@example.invalid> <first@example.invalid>\n")
        shutil.copy("a.py", "b.py")
        assert mismatches() == []

    def test_accept(self, mismatches, write):
        write("a.py", author_mismatch.RULE.bad)
        assert mismatches("--accept", "a.py:2") == mismatches() == []
