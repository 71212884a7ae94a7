"""Symlinks, unreadable folders, closed streams and other things around the checked files."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from annolint import engine
from annolint.baseline.store import NAME
from annolint.cache import FOLDER, Cache
from annolint.settings import Settings

BAD = "y = 1\n# 【工程层】 复用KV缓存\n"
LINKS = {
    "link": ("project", "link/src/net/model.py"),
    "sub": ("project/src", "sub/net/model.py"),
    "file.py": ("project/src/net/model.py", "file.py"),
    "project/alias": ("project/src/net", "project/alias/model.py"),
    "project/alias.py": ("project/src/net/model.py", "project/alias.py"),
}


def link(name, target):
    Path(name).symlink_to(Path(target).absolute())


@pytest.mark.parametrize("marker", ["annolint.toml", ".git/HEAD"])
@pytest.mark.parametrize("name", LINKS)
def test_every_way_to_a_file_shares_its_baseline(name, marker, write, cli):
    write(f"project/{marker}", "")
    write("project/src/net/model.py", BAD)
    target, path = LINKS[name]
    link(name, target)
    cli("check", "--update-baseline", path)
    recorded = Path("project", NAME).read_bytes()
    assert b'"src/net/model.py"' in recorded
    for way in (name, path, target):
        assert cli("check", way).status == 0
        cli("check", "--update-baseline", way)
        assert Path("project", NAME).read_bytes() == recorded
    assert not Path(NAME).exists()


def test_a_baseline_that_names_a_symlink_still_holds(write, cli):
    write("annolint.toml", "")
    write("src/model.py", BAD)
    link("alias.py", "src/model.py")
    cli("check", "--update-baseline")
    recorded = Path(NAME).read_bytes()
    write(NAME, recorded.replace(b"src/model.py", b"alias.py"))
    assert cli("check").status == 0
    cli("check", "--update-baseline")
    assert Path(NAME).read_bytes() == recorded


def test_a_deleted_file_leaves_the_baseline_through_a_symlink(write, cli):
    write("project/annolint.toml", "")
    write("project/src/kept.py", BAD)
    gone = write("project/src/gone.py", BAD)
    link("sub", "project/src")
    cli("check", "--update-baseline", "project")
    gone.unlink()
    assert "holds 1 entry" in cli("check", "--update-baseline", "sub").out


def test_settings_and_ignore_files_hold_through_a_symlink(write, cli):
    write("project/.git/HEAD", "")
    write("project/.gitignore", "/src/built.py")
    write("project/annolint.toml", 'exclude = ["/src/old.py"]\nlanguage = "zh"')
    for name in ("built", "old", "model"):
        write(f"project/src/{name}.py", BAD)
    link("sub", "project/src")
    (finding,) = cli("check", "sub", "--format=json").json["findings"]
    assert (finding["path"], "规范译名" in finding["message"]) == ("sub/model.py", True)


def test_code_that_is_linked_into_a_project_belongs_to_it(write, cli):
    write("project/annolint.toml", "")
    write("shared/model.py", BAD)
    link("project/vendor", "shared")
    assert cli("check", "--update-baseline", "project/vendor").status == 0
    assert b'"vendor/model.py"' in Path("project", NAME).read_bytes()


@pytest.mark.parametrize("path", ["sub/../model.py", "sub/.."])
def test_dots_after_a_symlink_fix_the_file_that_the_shell_means(path, write, cli):
    meant, namesake = write("project/model.py", BAD), write("model.py", BAD)
    write("project/src/notes.txt", "")
    link("sub", "project/src")
    assert cli("check", "--fix", path).status == 0
    assert meant.read_bytes() != BAD.encode() == namesake.read_bytes()


def test_looping_and_dangling_symlinks_are_passed_over(write, cli):
    write("model.py", BAD)
    for name, target in {"self.py": "self.py", "dead.py": "gone.py", "loop": "."}.items():
        link(name, target)
    assert cli("check", "--format=json").codes == ["AL301"]


def test_a_folder_that_cannot_be_listed_does_not_stop_the_others(write, cli, monkeypatch):
    def scandir(folder, real=os.scandir):
        if str(folder) == "data":  # No mode keeps root out.
            raise PermissionError(13, "Permission denied")
        return real(folder)

    write("data/a.py", "")
    write("model.py", BAD)
    monkeypatch.setattr(os, "scandir", scandir)
    assert cli("check", "--format=json").codes == ["AL001", "AL301"]


def test_a_pattern_may_start_with_a_dot_and_a_slash(write, cli):
    write("annolint.toml", 'exclude = ["./old/"]')
    write("old/model.py", BAD)
    write("src/old/model.py", BAD)
    assert [f["path"] for f in cli("check", "--format=json").json["findings"]] == [
        "src/old/model.py"
    ]


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("placement ＝ 'above'", "FF1D"),
        ("placement = “above”", "201C"),
        ("\u3000select = []", "3000"),
    ],
)
def test_full_width_punctuation_in_toml_is_named(line, code, write, cli):
    write("annolint.toml", f"# 配置\r\n{line}\r\n".encode())
    assert f"U+{code}" in cli("check").err


@pytest.mark.parametrize(("command", "status"), [("check >&-", 1), ("init <&-", 0)])
def test_a_closed_stream_is_no_crash(command, status, write):
    write("model.py", BAD)
    result = subprocess.run(
        ["sh", "-c", f'"$0" -m annolint {command}', sys.executable], capture_output=True
    )
    assert (result.returncode, result.stderr) == (status, b"")


def test_running_out_of_memory_is_a_message(write, cli, monkeypatch):
    write("model.py", BAD)
    monkeypatch.setattr(engine, "analyze", lambda *_: bytearray(sys.maxsize))
    assert cli("check") == (2, "", "annolint: error: out of memory\n")


def test_the_cache_ignores_itself_again_after_a_full_disk(write, cli):
    write("model.py", BAD)
    ignore_file = write(f"{FOLDER}/.gitignore", "")
    cli("check")
    assert ignore_file.read_bytes() == b"*\n"


def test_findings_are_not_cached_if_a_config_was_edited_during_the_run(write):
    config = write("config.py", "eps = 1e-6\n")
    cache = Cache(Settings())
    edited = config.stat().st_mtime + 60
    os.utime(config, (edited, edited))
    cache.store("model.py", b"", [], [str(config)])
    assert cache.load("model.py", b"") is None
