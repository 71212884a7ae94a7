import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest

from annolint.errors import AnnolintError
from annolint.site.labels import run_labels
from annolint.site.output import MANIFEST
from annolint.site.page import Page
from annolint.site.project import Project

TOUCH = "open('ran', 'w').close()\n"


def listing(folder):
    return {p.relative_to(folder).as_posix() for p in Path(folder).rglob("*") if p.is_file()}


def test_building_runs_no_code_unless_a_run_is_given_or_set(cli, write):
    write("m.py", TOUCH)
    assert cli("site", "--export").status == 0
    write("annolint.toml", f"runs = [{json.dumps(f'{sys.executable} m.py')}]\n")
    assert cli("site", "--export", "--no-run").status == 0
    assert not Path("ran").exists()
    assert cli("site", "--export").status == 0
    assert Path("ran").exists()


def test_a_failing_run_leaves_the_last_site(cli, write):
    write("m.py", "raise SystemExit(3)\n")
    cli("site", "--export")
    before = Path("site/m/index.md").read_bytes()
    result = cli("site", "--export", "--run", f"{sys.executable} m.py")
    assert (result.status, Path("site/m/index.md").read_bytes()) == (2, before)
    assert "m.py" in result.err


@pytest.mark.parametrize("status", [0, 1])
def test_a_preview_repeats_a_run_only_after_an_edit(write, status):
    source = write("m.py", f"open('log', 'a').write('.')\nraise SystemExit({status})\n")
    project = Project(["."], [f"{sys.executable} m.py"])
    for modified in (1, 1, 2):
        os.utime(source, (modified, modified))
        with contextlib.suppress(AnnolintError):
            project.render()
    assert Path("log").read_text() == ".."


def test_an_unreadable_file_is_named_and_the_rest_is_built(cli, write):
    write("good.py", "x = 1\n")
    write("bad.py", "x = 1\ndef f(:\n")
    result = cli("site", "--export")
    assert result.status == 2
    assert "bad.py:2:" in result.err and "syntax error" in result.err
    assert "good/index.md" in listing("site")
    assert cli("site", "bad.py", "--out", "other").status == 2
    assert not Path("other").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "gbk", "utf-16"])
def test_a_guide_in_another_encoding_is_named_and_not_guessed_at(cli, write, encoding):
    write("m.py", "x = 1\n")
    write("GUIDE.md", "# Modèle général\n".encode(encoding))
    result = cli("site", "--export")
    assert result.status == 2
    assert "GUIDE.md: a guide must be saved as UTF-8" in result.err


@pytest.mark.parametrize("paths", [["missing.py"], ["empty"]])
def test_nothing_to_show_is_an_error(cli, write, paths):
    write("empty/notes.txt", "text")
    result = cli("site", *paths)
    assert (result.status, result.err.count("\n")) == (2, 1)


@pytest.mark.parametrize("out", ["mine", "mine/thesis.txt", "."])
def test_a_folder_of_the_user_is_refused(cli, write, out):
    write("m.py", "x = 1\n")
    write("mine/thesis.txt", "years of work")
    assert cli("site", "m.py", "--out", out).status == 2
    assert listing(".") == {"m.py", "mine/thesis.txt"}


def test_a_rebuild_removes_only_its_own_files(cli, write):
    write("old.py", "x = 1\n")
    cli("site", "--export")
    Path("old.py").rename("new.py")
    write("site/CNAME", "mine")
    write("site/new/index.md", "mine too")
    assert cli("site", "--export").status == 2
    assert Path("site/new/index.md").read_text() == "mine too"
    Path("site/new/index.md").unlink()
    assert cli("site", "--export").status == 0
    assert listing("site") >= {"CNAME", "new/index.md"}
    assert not Path("site/old").exists()


def test_the_list_of_built_files_cannot_reach_outside(cli, write, tmp_path):
    write("m.py", "x = 1\n")
    kept = write("kept/a.txt", "text")
    write(f"site/{MANIFEST}", json.dumps({"files": ["../kept/a.txt", str(kept), "link/a.txt"]}))
    Path("site/link").symlink_to(tmp_path / "kept")
    assert cli("site", "--export").status == 0
    assert kept.exists()
    write(f"site/{MANIFEST}", "{")
    assert "damaged" in cli("site", "--export").err


def test_a_long_list_of_files_is_split_in_the_navigation(write):
    for index in range(60):
        write(f"m{index:02}.py", "x = 1\n")
    _, *ranges, _ = Project(["."]).render().nav
    assert [title for title, _ in ranges] == [
        "m00.py … m23.py",
        "m24.py … m47.py",
        "m48.py … m59.py",
    ]
    assert sum(isinstance(page, Page) for _, items in ranges for _, page in items) == 60


@pytest.mark.parametrize(
    ("commands", "labels"),
    [
        (["python demo.py"], ["demo.py"]),
        (["python -m pkg.train", "python -m pkg.chat"], ["train", "chat"]),
        (["python d.py --preset tiny", "python d.py --preset=671b"], ["tiny", "671b"]),
        (["python d.py", "python d.py --half"], ["d.py", "half"]),
        (["python d.py --batch 2", "python d.py --batch 3"], ["batch 2", "batch 3"]),
        (["/home/me/python /home/me/a.py --token s3cret", "pytest -q"], ["a.py", "pytest"]),
        (["python d.py --api-key=one", "python d.py --api-key=two"], ["d.py", "d.py（2）"]),
    ],
)
def test_run_labels_say_what_differs_and_publish_no_secret(commands, labels):
    assert run_labels(commands) == labels


def test_serve_rebuilds_after_an_edit_and_outlives_a_syntax_error(write, environment):
    source = write("m.py", "before = 1\n")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = subprocess.Popen(
        [sys.executable, "-m", "annolint", "site", "--serve", "--port", str(port)],
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def wait_for(word):
        for _ in range(300):
            try:
                with direct.open(f"http://127.0.0.1:{port}/m/index.html") as response:
                    if word in response.read():
                        return True
            except OSError:
                pass
            time.sleep(0.1)
        return False

    try:
        assert wait_for(b"<var>before</var>")
        source.write_text("def f(:\n")
        assert any("syntax error" in line for line in server.stderr)
        source.write_text("after = 1\n")
        assert wait_for(b"<var>after</var>")
    finally:
        server.send_signal(signal.SIGINT)
        server.communicate(timeout=20)
    assert (server.returncode, listing(".")) == (0, {"m.py"})
