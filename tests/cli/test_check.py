import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import annolint

BAD = "y = 1\n# 【工程层】 复用KV缓存\n"
GOOD = "y = 1\n# 【工程层】 复用键值缓存\n"
COMMAND = [sys.executable, "-m", "annolint", "check"]


def paths(result):
    return [finding["path"] for finding in result.json["findings"]]


def test_json_has_the_contract_keys(write, cli):
    write("a.py", BAD)
    result = cli("check", "--format", "json")
    expected = {"code": "AL301", "rule": "wrong-term", "path": "a.py", "line": 2, "column": 11}
    (finding,) = result.json["findings"]
    assert result.status == 1
    assert finding.items() >= (expected | {"end_line": 2, "end_column": 15}).items()
    assert "键值缓存" in finding["message"]


def test_an_unparsable_file_does_not_stop_the_others(write, cli):
    write("a.py", "def f(:\n")
    write("b.py", BAD)
    assert cli("check", "--format=json").codes == ["AL001", "AL301"]
    assert cli("check", "--format=json", "--select", "AL3").codes == ["AL001", "AL301"]


def test_checked_code_is_never_run(write, cli):
    write("a.py", "open('ran', 'w')\n# 【算法层】 __import__('os').mkdir('ran')=1\n")
    for command in ("check", "report", "order"):
        cli(command)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("place_ment = 'above'", "did you mean `placement`"),
        ("min_density = 30", "did you mean `min-density`"),
        ("placement = 'left'", 'one of "auto"'),
        ("min-density = 0.25", "percentage"),
        ("exclude = 'a.py'", "list of strings"),
        ("ignore = ['low-densty']", "did you mean `low-density`"),
        ("glossary = ['missing.toml']", "missing.toml"),
        ("exclude = ['[z-a]']", "bad file pattern"),
        ("placement = ", "invalid TOML"),
        ("[tool.annolint]", "top level"),
        ("# 中文".encode("gbk"), "UTF-8"),
    ],
)
def test_broken_settings(settings, message, write, cli):
    write("annolint.toml", settings)
    write("a.py", "y = 1\n")
    result = cli("check")
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert message in result.err


def test_a_missing_path(write, cli):
    assert cli("check", "nope.py") == (2, "", "annolint: error: nope.py: no such file or folder\n")


def test_the_nearest_settings_win(write, cli):
    write("pyproject.toml", b"\xef\xbb\xbf[tool.annolint]\r\nignore = ['wrong-term']\r\n")
    write("plain/pyproject.toml", "[project]\nname = 'plain'\n")
    write("strict/annolint.toml", "")
    for name in ("a.py", "plain/a.py", "strict/a.py"):
        write(name, BAD)
    assert paths(cli("check", "--format=json")) == ["strict/a.py"]
    assert len(paths(cli("check", "--format=json", "--select=wrong-term"))) == 3


def test_discovery(write, cli):
    write(".git/HEAD", "")
    write(".gitignore", "[z-a]\n!\n\\\nbuild/\n*_gen.py\n!kept_gen.py\n")
    write("src/.gitignore", "/local.py\n")
    write("annolint.toml", "exclude = ['legacy']")
    write("env/pyvenv.cfg", "")
    skipped = [
        "build/a.py",
        "src/a_gen.py",
        "src/local.py",
        "legacy/a.py",
        "env/a.py",
        ".hidden/a.py",
        "a.txt",
    ]
    for name in [*skipped, "src/kept_gen.py", "src/deep/local.py"]:
        write(name, BAD)
    Path("src/loop").symlink_to("..")
    for start in (".", "src"):
        assert paths(cli("check", "--format=json", start)) == [
            "src/deep/local.py",
            "src/kept_gen.py",
        ]
    assert paths(cli("check", "--format=json", "build", "legacy")) == ["build/a.py", "legacy/a.py"]
    assert paths(cli("check", "legacy/a.py", "--format=json", "a.txt")) == ["legacy/a.py", "a.txt"]
    assert cli("check", "--force-exclude", "legacy/a.py", "legacy").status == 0


def test_a_file_name_may_start_with_a_dash(write, cli):
    write("-a.py", BAD)
    assert cli("check", "--format=json", "-a.py").codes == ["AL301"]


def test_standard_input(write):
    fixed = subprocess.run([*COMMAND, "--fix", "-"], input=BAD.encode(), capture_output=True)
    assert (fixed.returncode, fixed.stdout.decode()) == (0, GOOD)
    named = [*COMMAND, "-", "--stdin-filename", "m.py"]
    assert (
        subprocess.run(named, input=BAD.encode(), capture_output=True).stdout[:10] == b"m.py:2:11:"
    )


def test_a_warm_cache_needs_no_libcst(write, cli):
    write("a.py", BAD)
    cold = cli("check")
    program = "import sys, annolint.cli as c; c.main(['check']); sys.exit('libcst' in sys.modules)"
    warm = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (warm.returncode, warm.stdout) == (0, cold.out)


def test_content_settings_and_glossary_invalidate_the_cache(write, cli):
    write("a.py", GOOD)
    assert cli("check").status == 0
    write("a.py", BAD)
    assert cli("check").status == 1
    write("annolint.toml", "ignore = ['AL301']")
    assert cli("check").status == 0
    write("a.py", GOOD)
    write("annolint.toml", "glossary = ['terms.toml']")
    write("terms.toml", "")
    assert cli("check").status == 0
    write("terms.toml", '[terms.reuse]\nzh = "重用"\nvariants = ["复用"]\n')
    assert cli("check").status == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b[:90], lambda b: b"", lambda b: b.replace(b"AL301", b"AL999")]
)
def test_a_damaged_cache_is_ignored(damage, write, cli):
    write("a.py", BAD)
    cold = cli("check")
    (entry,) = Path(".annolint_cache").glob("[0-9a-f]*")
    entry.write_bytes(damage(entry.read_bytes()))
    assert cli("check") == cold


def test_an_unwritable_cache_is_ignored(write, cli):
    write("a.py", BAD)
    write(".annolint_cache", "a file in the way")
    assert cli("check", "--format=json").codes == ["AL301"]


def many_files(write, count):
    for number in range(count):
        write(f"m{number}.py", BAD + "z = f(1, 2)\n" * 3000)


def test_jobs_do_not_change_the_result(write):
    many_files(write, 4)
    runs = [
        subprocess.run([*COMMAND, "--no-cache", j], capture_output=True) for j in ("-j1", "-j2")
    ]
    assert runs[0].stdout == runs[1].stdout
    assert runs[0].stdout.count(b"AL301") == 4


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_is_quiet_and_leaves_no_worker(stop, write):
    many_files(write, 60)
    process = subprocess.Popen(
        [*COMMAND, "--no-cache", "-j2"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    while len(children.read_text().split()) < 2:
        time.sleep(0.01)
    time.sleep(0.2)
    process.send_signal(stop)
    # The pipes close only when every worker has gone.
    assert process.communicate(timeout=60) == (b"", b"")
    assert process.returncode in (130, -signal.SIGKILL)


def test_a_closed_pipe_is_quiet(write):
    write("a.py", BAD)
    reader, writer = os.pipe()
    os.close(reader)
    assert subprocess.run(COMMAND, stdout=writer, stderr=subprocess.PIPE).stderr == b""


@pytest.mark.parametrize("form", ["text", "json"])
def test_a_console_that_cannot_show_chinese(form, write):
    write("a.py", BAD)
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*COMMAND, "--format", form], env=environment, capture_output=True)
    assert (result.returncode, result.stderr) == (1, b"")
    assert ("键值缓存".encode() in result.stdout) == (form == "json")


def test_comments_cannot_drive_the_terminal(write, cli):
    write("a.py", "y = 1\n# 【工程层】 \x1b[2J复用KV缓存\n")
    assert "\x1b" not in cli("check").out


def test_language_follows_flag_then_setting_then_locale(write, cli, monkeypatch):
    write("a.py", GOOD)
    monkeypatch.setenv("LC_ALL", "zh_CN.UTF-8")
    assert "没有发现问题" in cli("check").out
    write("annolint.toml", "language = 'en'")
    assert "No findings" in cli("check").out
    assert "没有发现问题" in cli("check", "--language", "zh").out


def test_python_api(write):
    write("a.py", BAD)
    assert annolint.check_paths(["."]) == annolint.check_source(BAD, "a.py") != []
    assert annolint.fix_source("# coding: gbk\n" + BAD) == "# coding: gbk\n" + GOOD
    assert os.listdir() == ["a.py"]
    with pytest.raises(annolint.AnnolintError):
        annolint.check_paths("missing.py")
