import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint import api
from annolint.baseline import lock, store

BASELINE = Path(store.NAME)
HEADER = '{"annolint-baseline": 1}\n'
BAD = "def f(x):\n    y = g(x)\n    # 【算法层】 lost_name 是平滑的\n    return y\n"
ENTRY = '{"path": "a.py", "code": "AL402", "scope": "f", "text": "lost_name 是平滑的"}\n'
NOTED = "def f(x):\n    y = F.silu(x) * SCALE\n    # 【算法层】 门是平滑的\n    return y\n"


@pytest.fixture
def codes(cli):
    return lambda *arguments: cli("check", "--format", "json", *arguments).codes


def recorded():
    return [(entry.path, entry.code) for entry in store.read_entries(BASELINE)]


def model(bare, noted):
    steps = ["x = f(x)"] * bare + ["x = g(x)  # 【工程层】 先转 float32，否则平方会溢出"] * noted
    body = "".join(f"        {step}\n" for step in steps)
    return f"class Net:\n    def forward(self, x):\n{body}"


def test_only_new_findings_fail(write, cli, codes):
    write("a.py", BAD)
    assert codes() == ["AL402"]
    result = cli("check", "--update-baseline")
    assert result.status == 0 and "holds 1 entry" in result.out
    assert BASELINE.read_text("utf-8") == HEADER + ENTRY
    write("a.py", "import os\n\n\n" + BAD.replace("lost_name 是", "lost_name是"))
    assert codes() == codes("--no-cache") == codes("--language", "zh") == []
    write("a.py", BAD + BAD.partition("\n")[2])
    assert codes() == ["AL402"]
    write("a.py", BAD)
    write("b.py", BAD)
    assert codes() == ["AL402"]


def test_version_1_stays_readable(write, git, commit, codes):
    write("a.py", BAD)
    write("b.py", "SCALE = 2\n" + NOTED)
    commit()
    write("b.py", "SCALE = 2\n" + NOTED.replace("silu", "gelu"))
    accepted = (
        '{"path": "b.py", "code": "AL404", "scope": "", "text": "门是平滑的 @786ea6f196cd"}\n'
    )
    unknown_rule = ENTRY.replace("AL402", "AL999")
    text = HEADER + accepted + "\n" + unknown_rule + ENTRY
    write(BASELINE, text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert codes("--since", "HEAD") == []
    assert codes("--update-baseline") == []
    assert BASELINE.read_text("utf-8") == HEADER + ENTRY + unknown_rule + accepted


@pytest.mark.parametrize("marker", ["annolint.toml", ".git/HEAD", None])
def test_the_working_folder_does_not_matter(marker, write, codes, monkeypatch, tmp_path):
    write("pkg/a.py", BAD)
    if marker:
        write(marker, "")
        monkeypatch.chdir("pkg")
    assert codes("--update-baseline") == []
    for folder, path in ((tmp_path / "pkg", "a.py"), (tmp_path.parent, tmp_path), (tmp_path, ".")):
        monkeypatch.chdir(folder)
        assert codes(path) == []
    assert recorded() == [("pkg/a.py", "AL402")]


def test_every_front_end_sees_it_and_sees_it_change(write, codes):
    write("a.py", BAD)
    codes("--update-baseline")
    assert api.check_paths("a.py") == api.check_source(BAD, "a.py") == []
    write(BASELINE, HEADER)
    assert [finding.code for finding in api.check_source(BAD, "a.py")] == ["AL402"]


def test_a_partial_update_keeps_other_files_and_rules(write, codes):
    for name in ("a.py", "b.py", "sub/c.py", "gone.py"):
        write(name, BAD)
    codes("--update-baseline")
    before = BASELINE.read_bytes()
    os.remove("gone.py")
    for arguments in (["a.py"], ["sub"], ["a.py", "--select", "AL101"], ["a.py", "--ignore=AL402"]):
        codes("--update-baseline", *arguments)
        assert BASELINE.read_bytes() == before
    write("a.py", "x = 1\n")
    codes()
    assert BASELINE.read_bytes() == before
    codes("--update-baseline")
    assert recorded() == [("b.py", "AL402"), ("sub/c.py", "AL402")]


def test_an_unreadable_file_is_never_recorded_and_keeps_its_entries(write, cli, codes):
    write("a.py", BAD)
    codes("--update-baseline")
    write("a.py", "def (")
    assert cli("check", "--update-baseline").status == 1
    assert recorded() == [("a.py", "AL402")]
    write(BASELINE, HEADER + '{"path": "a.py", "code": "AL001", "scope": "", "text": ""}\n')
    assert codes() == ["AL001"]


def test_density_cannot_fall(write, cli, codes):
    write("a.py", model(bare=9, noted=1))
    assert "AL201" in codes()
    assert codes("--update-baseline") == codes() == []
    write("a.py", model(bare=10, noted=1))
    assert codes() == ["AL201"]
    assert "the baseline records 8.3%" in cli("check").out
    write("a.py", model(bare=10, noted=2))
    assert codes() == codes("--update-baseline") == []
    write("a.py", model(bare=9, noted=1))
    assert codes() == ["AL201"]


def test_nothing_to_record_creates_no_file(write, cli):
    write("a.py", "x = 1\n")
    assert "nothing to record" in cli("check", "--update-baseline").out
    assert not BASELINE.exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"annolint-baseline": 2}\n[new]\n', "upgrade annolint"),
        (f"{HEADER}<<<<<<< HEAD\n{ENTRY}=======\n>>>>>>> topic\n", ":2: unresolved merge conflict"),
        (ENTRY, ":1: this line is not the header"),
        (HEADER + ENTRY[:30], ":2: this line is not a baseline entry"),
        (HEADER + ENTRY.replace('"f"', "3"), ":2: this line is not a baseline entry"),
        (HEADER + "[" * 100_000, ":2: this line is not a baseline entry"),
        ((HEADER + ENTRY).encode("gbk"), "UTF-8"),
    ],
    ids=range(7),
)
@pytest.mark.parametrize("options", [[], ["--update-baseline"]])
def test_a_baseline_that_cannot_be_read_is_an_error(content, message, options, write, cli):
    write("a.py", BAD)
    before = write(BASELINE, content).read_bytes()
    result = cli("check", *options)
    assert result.status == 2 and message in result.err
    assert BASELINE.read_bytes() == before
    assert not list(Path().glob("*.lock"))


def test_runs_at_once_lose_nothing(write):
    names = [f"m{number}.py" for number in range(4)]
    for name in names:
        write(name, BAD)
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, "-m", "annolint", "check", "--update-baseline"]
    with lock.locked(BASELINE):
        runs = [subprocess.Popen([*command, name], env=environment) for name in names]
        with pytest.raises(subprocess.TimeoutExpired):
            runs[0].wait(2)
    assert [run.wait() for run in runs] == [0] * len(names)
    assert recorded() == [(name, "AL402") for name in names]


def test_a_killed_update_does_not_block_the_next(write, codes):
    write("a.py", BAD)
    script = (
        "import os, pathlib\nfrom annolint.baseline.lock import locked\n"
        f"with locked(pathlib.Path({store.NAME!r})): os._exit(9)"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[2])}
    assert subprocess.run([sys.executable, "-c", script], env=environment).returncode == 9
    assert codes("--update-baseline") == []
    assert recorded() == [("a.py", "AL402")]
    assert not list(Path().glob("*.lock"))


def test_a_lock_that_stays_held_ends_the_wait(write, cli, monkeypatch):
    write("a.py", BAD)
    monkeypatch.setattr(lock, "_WAIT_SECONDS", 0)
    with lock.locked(BASELINE):
        assert "another run is still writing" in cli("check", "--update-baseline").err


TEXT = st.text(max_size=8) | st.sampled_from(["\udcff.py", "a\u2028b", "=======", "\r"])


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.lists(st.builds(store.Entry, TEXT, TEXT, TEXT, TEXT, st.none() | st.floats(1, 100))))
def test_entries_survive_the_file_in_any_order(tmp_path_factory, entries):
    file = tmp_path_factory.mktemp("store") / store.NAME
    store.write_entries(file, entries)
    written = file.read_bytes()
    assert sorted(store.read_entries(file), key=repr) == sorted(entries, key=repr)
    store.write_entries(file, reversed(entries))
    assert file.read_bytes() == written


class TestAccept:
    GELU = "SCALE = 2\n" + NOTED.replace("silu", "gelu")

    @pytest.fixture(autouse=True)
    def drifted(self, write, commit):
        write("a.py", "SCALE = 2\n" + NOTED)
        write("b.py", "SCALE = 2\n" + NOTED)
        commit()
        write("a.py", self.GELU)

    @pytest.mark.parametrize("place", ["a.py:4", "./a.py:4:5:", "a.py：4"])
    def test_it_lasts_until_the_statement_changes_again(self, place, write, commit, codes):
        assert codes("--accept", place) == codes("--accept", place, "--since", "HEAD") == []
        assert recorded() == [("a.py", "AL404")]
        commit()
        write(
            "a.py",
            "\n\n" + self.GELU.replace("(x) *", "(\n        x,\n    ) *").replace(" f(", " g("),
        )
        assert codes("--update-baseline") == codes("--since", "HEAD~1") == []
        write("a.py", self.GELU.replace("gelu", "relu"))
        assert codes("--since", "HEAD") == codes("--since", "HEAD~1") == ["AL404"]

    def test_it_does_not_cover_other_findings(self, write, codes):
        write("b.py", self.GELU)
        assert codes("--since", "HEAD", "--accept", "a.py:4") == ["AL404"]
        assert codes("--accept", "a.py:4") == ["AL404"]
        codes("--accept", "a.py:4", "--update-baseline")
        assert recorded() == [("a.py", "AL404")]
        write("a.py", self.GELU.replace("= 2", "= 3"))
        assert codes("--since", "HEAD", "a.py") == ["AL404"]

    def test_an_update_drops_it_with_its_note(self, write, codes):
        codes("--accept", "a.py:4")
        write("a.py", self.GELU.replace("门是", "激活是"))
        codes("--update-baseline")
        assert recorded() == []

    @pytest.mark.parametrize(
        ("arguments", "message"),
        [
            (["--accept", "a.py:4", "--accept", "a.py:3"], "this file's are on line 4"),
            (["--accept", "b.py:4"], "give the `--since`"),
            (["--accept", "c.py:4"], "no such file"),
            (["--accept", "a.py"], "is not PATH:LINE"),
            (["--accept", "a.py:4", "--diff"], "cannot take `--diff`"),
            (["--update-baseline", "-"], "cannot take `--diff` or `-`"),
        ],
    )
    def test_misuse_writes_nothing(self, arguments, message, cli):
        result = cli("check", *arguments)
        assert result.status == 2 and message in result.err
        assert not BASELINE.exists()
