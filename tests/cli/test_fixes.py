import ast
import os
import subprocess
import sys
from pathlib import Path

import libcst
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint import AnnolintError, check_source, fix_source
from annolint.edits import Edit, apply_edits, unified_diff
from annolint.files import write_atomically
from annolint.placement import move_notes
from annolint.source.document import Range
from annolint.source.reader import read_document

ROOT = Path(__file__).parents[2]
BELOW = (ROOT / "tests/fixtures/rules/below.py").read_text(encoding="utf-8")
MESSY = "def f(x):\n    y = '#【KV缓存'\n#【工程层】复用KV缓存\n# 第二行\n    return y\n"
CLEAN = (
    "def f(x):\n    y = '#【KV缓存'\n    # 【工程层】 复用键值缓存\n    # 第二行\n    return y\n"
)
SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "gbk": lambda text: ("# -*- coding: gbk -*-\n" + text).encode("gbk"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "form feed": lambda text: ("\f\n\fz = '\u2028'\n" + text).encode(),
}


def ruff_format(source, width=88):
    command = [sys.executable, "-m", "ruff", "format", "--isolated", f"--line-length={width}", "-"]
    return subprocess.run(
        command, input=source.encode(), capture_output=True, check=True
    ).stdout.decode()


def owners(document):
    index = {statement: number for number, statement in enumerate(document.statements)}
    notes = document.tagged_notes
    return sorted((index.get(n.statement, -1), "".join(n.text.split())) for n in notes)


@pytest.mark.parametrize("form", SAVED_AS)
def test_fix_keeps_the_way_a_file_is_saved(form, write, cli):
    path = write("模型 a.py", SAVED_AS[form](MESSY))
    assert cli("check", "--fix").status == 0
    assert path.read_bytes() == SAVED_AS[form](CLEAN)


@pytest.mark.parametrize("form", SAVED_AS)
def test_moving_there_and_back_restores_the_file(form, write, cli):
    data = SAVED_AS[form](BELOW)
    path = write("model.py", data)
    assert cli("check", "--move-notes", "above").status == 0
    moved = path.read_bytes()
    assert read_document(moved, "m.py").placement == "above"
    assert cli("check", "--move-notes", "above").status == 0
    assert path.read_bytes() == moved
    assert cli("check", "--move-notes", "below").status == 0
    assert path.read_bytes() == data


@pytest.mark.parametrize(
    "path",
    sorted(ROOT.glob("model_src/*/*.py")),
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_moved_notes_keep_their_statements(path):
    below = read_document(path.read_bytes(), "m.py", "below")
    above = move_notes(below, "above")
    assert owners(above) == owners(below)
    assert owners(move_notes(above, "below")) == owners(below)


def test_a_moved_note_does_not_swallow_a_plain_comment():
    source = "# 【工程层】 常量折叠\na = 1\n# old\nb = 2\n"
    moved = move_notes(read_document(source.encode(), "m.py", "above"), "below")
    assert moved.data.decode() == "a = 1\n# 【工程层】 常量折叠\n\n# old\nb = 2\n"


def test_move_says_when_the_setting_must_follow(write, cli):
    write("annolint.toml", 'placement = "below"')
    write("model.py", BELOW)
    assert 'placement = "above"' in cli("check", "--move-notes", "above").err


@pytest.mark.parametrize("width", [40, 88, 200])
@pytest.mark.parametrize("placement", ["above", "below"])
def test_formatting_creates_no_finding(placement, width):
    source = move_notes(read_document(BELOW.encode(), "m.py"), placement).data.decode()
    assert check_source(ruff_format(source, width), "/elsewhere/model.py") == []


LINES = [
    "    y = x", "    y = g(\n        x,\n    )", "    if x:\n        y = 1", "    import os", "", "    # old",
    "    def g():\n        return 1", "    #【工程层】复用KV缓存", "# 【算法层】 逐项相加",
    "      #  【结构层】 残差块",
    "    y = x  #【工程层】 不做拷贝", "    # query: 查询", "        # 【工程层】 只走一次",
]  # fmt: skip


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=8))
def test_fixes_settle_and_change_comments_only(lines):
    source = "\n".join(["def f(x):", "    z = x", *lines, ""])
    fixed = fix_source(source, "/elsewhere/model.py")
    assert ast.dump(ast.parse(fixed)) == ast.dump(ast.parse(source))
    assert not any(finding.fixable for finding in check_source(fixed, "/elsewhere/model.py"))


@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=8), st.sampled_from(["above", "below"]))
def test_moving_loses_no_comment(lines, target):
    source = "\n".join(["def f(x):", "    z = x", *lines, ""])
    before = read_document(source.encode(), "m.py")
    after = move_notes(before, target)
    kept = (c.text for c in after.comments if "placement=" not in c.text)
    assert sorted(kept) == sorted(c.text for c in before.comments)
    assert move_notes(read_document(after.data, "m.py"), target).data == after.data


@pytest.mark.parametrize("setting", ["auto", "below"])
def test_notes_that_do_not_show_their_side_are_never_moved_twice(setting, write, cli):
    write("annolint.toml", f'placement = "{setting}"')
    source = "#!/usr/bin/env python\ndef f(x):\n    y = x\n    y += 1\n    # 【工程层】 原地修改\n    return y\n"
    path = write("model.py", source)
    for _ in range(2):
        assert cli("check", "--move-notes", "above").status == 0
        assert cli("notes", "model.py", "--format=json").json["notes"][0]["statement_line"] == 6
    assert cli("check", "--move-notes", "below").status == 0
    assert path.read_text(encoding="utf-8") == source


def test_a_fixed_file_is_as_ruff_would_write_it():
    fixed = fix_source(MESSY.replace("'", '"'), "/elsewhere/model.py")
    assert ruff_format(fixed) == fixed


def test_diff_writes_nothing(write, cli):
    path = write("model.py", MESSY)
    result = cli("check", "--diff")
    assert result.status == 1
    assert "+    # 【工程层】 复用键值缓存\n" in result.out
    assert path.read_text(encoding="utf-8") == MESSY


def test_fix_keeps_mode_and_symlink_and_skips_clean_files(write, cli):
    target, clean = write("real/model.py", MESSY), write("clean.py", CLEAN)
    target.chmod(0o750)
    Path("link.py").symlink_to(target)
    inode = clean.stat().st_ino
    assert cli("check", "--fix", "link.py", "clean.py").status == 0
    assert Path("link.py").is_symlink()
    assert (target.read_text(encoding="utf-8"), target.stat().st_mode & 0o777) == (CLEAN, 0o750)
    assert clean.stat().st_ino == inode


def test_a_read_only_file_is_reported_and_the_others_are_fixed(write, cli):
    locked, free = write("a.py", MESSY), write("b.py", MESSY)
    locked.chmod(0o444)
    result = cli("check", "--fix")
    assert (result.status, "read-only" in result.err) == (2, True)
    assert (locked.read_bytes(), free.read_bytes()) == (MESSY.encode(), CLEAN.encode())


def test_a_full_disk_loses_nothing(write, cli, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = write("model.py", MESSY)
    monkeypatch.setattr(os, "fsync", full)
    result = cli("check", "--fix", "--no-cache")
    assert (result.status, "No space left" in result.err) == (2, True)
    assert (path.read_bytes(), os.listdir()) == (MESSY.encode(), ["model.py"])


def test_a_kill_while_writing_loses_nothing(write):
    path = write("model.py", MESSY)
    program = (
        "import os, annolint.cli as c; os.fsync = lambda _: os._exit(9); c.main(['check', '--fix'])"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    assert path.read_bytes() == MESSY.encode()


def test_a_file_edited_meanwhile_is_not_overwritten(write):
    path = write("model.py", "newer = 1\n")
    with pytest.raises(AnnolintError, match="edited meanwhile"):
        write_atomically(path, b"fixed = 1\n", expected=b"older = 1\n")
    assert path.read_bytes() == b"newer = 1\n"


def test_an_edit_that_touches_code_is_refused():
    document = read_document(b"a = 1  # one\n", "m.py")
    with pytest.raises(AnnolintError, match="more than comments"):
        apply_edits(document, [Edit(Range(1, 10, 1, 13), "two\nb = 2")])


@pytest.mark.parametrize(
    ("source", "edit"),
    [
        ("a = 1 + \\\n    2\n", Edit(Range(2, 1, 2, 1), "# one\n")),
        ("a = 1\nb = 2\n", Edit(Range(2, 1, 3, 1), "")),
        ("a = 1\n", Edit(Range(1, 1, 1, 2), "b")),
        ('a = """\n"""\n', Edit(Range(2, 1, 2, 1), "\n")),
    ],
)
def test_a_reused_tree_hides_no_change_of_code(source, edit):
    with pytest.raises(AnnolintError, match="more than comments"):
        apply_edits(read_document(source.encode(), "m.py"), [edit])


def test_moving_and_fixing_parse_a_file_once(write, cli, monkeypatch):
    parsed, parse = [], libcst.parse_module
    monkeypatch.setattr(libcst, "parse_module", lambda text: parsed.append(text) or parse(text))
    write("model.py", BELOW + MESSY)
    assert "Changed 1 file" in cli("check", "--fix", "--move-notes", "above").out
    assert len(parsed) == 1


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.sampled_from(LINES), max_size=14), st.sampled_from(["", "\n"]))
def test_git_applies_a_diff(tmp_path_factory, lines, end):
    before = read_document(("\n".join(["def f(x):", "    z = x", *lines]) + end).encode(), "m.py")
    after = move_notes(before, "above")
    path = tmp_path_factory.mktemp("diff") / "m.py"
    path.write_bytes(before.data)
    if diff := unified_diff(before, after):
        subprocess.run(["git", "apply", "-p0"], cwd=path.parent, input=diff.encode(), check=True)
    assert path.read_bytes() == after.data


def test_the_same_fix_from_another_run_is_no_error(write):
    path = write("model.py", "fixed = 1\n")
    write_atomically(path, b"fixed = 1\n", expected=b"older = 1\n")
    assert path.read_bytes() == b"fixed = 1\n"


def test_fixing_a_string_drops_no_character():
    assert fix_source("\ufeff" + MESSY) == "\ufeff" + CLEAN
    with pytest.raises(AnnolintError, match="gbk cannot encode"):
        fix_source("# coding: gbk\nmark = '✅'\n" + MESSY)
