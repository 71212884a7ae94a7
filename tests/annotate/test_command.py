"""`annolint annotate`, with real runs."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FIXTURES = Path(__file__).parents[1] / "fixtures" / "annotate"
PYTHON = shlex.quote(sys.executable)

SMALL = """
    import sys

    import torch
    from torch import nn


    class Net(nn.Module):
        def __init__(self, dim, inner):
            super().__init__()
            self.dim, self.inner = dim, inner
            self.up = nn.Linear(dim, inner)

        def forward(self, x):
            y = self.up(x)
            return y


    Net(4, 4)(torch.ones(4, 4, 4))
    """


def run(*arguments):
    return f"--run={PYTHON} {' '.join(map(str, arguments))}"


def notes(path):
    lines = Path(path).read_text(encoding="utf-8").splitlines()
    return [line.partition("【数据流层】 ")[2] for line in lines if "【数据流层】" in line]


@pytest.fixture(scope="module")
def annotated(tmp_path_factory):
    """The fixtures, annotated from one run in which every size that can coincide does."""
    folder = tmp_path_factory.mktemp("annotated") / "models"
    shutil.copytree(FIXTURES, folder)
    files = ["decoder.py", "operations.py", "vision.py"]
    command = [sys.executable, "-m", "annolint", "annotate", *files, run("run.py", "same")]
    environment = {"PYTHONPATH": str(Path(__file__).parents[2]), "LC_ALL": "C.UTF-8"}
    subprocess.run(command, cwd=folder, env=os.environ | environment, check=True)
    return folder


@pytest.mark.parametrize(
    "expected",
    [
        "q.shape=(B, S, n_heads*head_dim) | dtype=model",
        "pair.shape=(B, S, 2, n_groups, head_dim) | dtype=model",
        "k.shape=(B, n_groups, S, head_dim) | dtype=model",
        "scores.shape=(B, n_heads, S, T) | dtype=model",
        "first.shape=(B, x.shape[1], S, head_dim//2) | dtype=model",
        "square.shape=(B, ..., 1) | dtype=torch.float32",
        "chosen.shape=(B*S, top_k) | dtype=torch.int64",
        "answer.shape=(M, dim) | dtype=model",
        "angles.shape=(S, head_dim) | dtype=self.speeds.dtype",
        "loss.shape=() | dtype=model",
    ],
)
def test_axes_are_named_by_origin_and_not_by_size(annotated, expected):
    assert expected in notes(annotated / "decoder.py")


def test_one_run_gives_notes_that_hold_at_other_sizes_with_a_cache_and_in_bfloat16(
    annotated, cli, monkeypatch
):
    monkeypatch.chdir(annotated)
    claims = cli("verify", "--format=json", run("run.py", "apart")).json["claims"]
    verdicts = [claim["verdict"] for claim in claims]
    assert set(verdicts) == {"proved", "consistent"}
    assert len(claims) > 100
    assert verdicts.count("proved") >= 0.9 * len(claims)
    assert not any("?" in claim["dims"] for claim in claims)


def test_the_notes_pass_check_and_a_second_run_adds_nothing(annotated, cli, monkeypatch):
    monkeypatch.chdir(annotated)
    assert cli("check", "--no-cache", "--ignore=AL104,AL201", "--format=json").codes == []
    before = (annotated / "decoder.py").read_bytes()
    result = cli("annotate", "decoder.py", run("run.py", "same"))
    assert (result.status, result.out) == (0, "Nothing to add.\n")
    assert (annotated / "decoder.py").read_bytes() == before


def test_diff_uses_the_given_symbols_and_writes_nothing(write, cli):
    write("annolint.toml", 'placement = "above"\ndims = { L = "x.size(-2)", F = "inner" }\n')
    path = write("net.py", SMALL.replace("import sys", "# 【数据流层】 图例：N=len(x)"))
    before = path.read_bytes()
    result = cli("annotate", "net.py", "--diff", run("net.py"))
    assert result.status == 1
    assert (
        "+        # 【数据流层】 y.shape=(N, L, F) | dtype=model\n         y = self" in result.out
    )
    assert path.read_bytes() == before


def test_an_axis_of_unknown_origin_waits_for_runs_that_tell_it_apart(write, cli):
    write("other.py", "import torch\n\ndef make(net):\n    return torch.ones(net.inner)\n")
    source = SMALL.replace("self.up(x)", "other.make(self)").replace(
        "import sys", "import other, sys"
    )
    source = source.replace("Net(4, 4)", "Net(4, int(sys.argv[1]))")
    write("net.py", source)
    result = cli("annotate", "net.py", "--diff", run("net.py", 4))
    assert "y.shape=(?,)" in result.out
    assert (
        "net.py:14: axis 0 of `y` is left as `?`: it always equalled `dim` and `inner`"
        in result.err
    )
    result = cli("annotate", "net.py", "--format=json", run("net.py", 4), run("net.py", 6))
    assert [tensor["dims"] for tensor in result.json["tensors"]] == [["inner"]]
    assert result.json["changed"] == ["net.py"]


def test_a_path_that_only_these_sizes_take_names_nothing_wrongly(write, cli):
    write("net.py", """
        import sys

        import torch


        def share(x, times):
            if times == 1:
                return x
            return x.repeat_interleave(times, 1)


        class Net(torch.nn.Module):
            def __init__(self, heads, groups, limit):
                super().__init__()
                self.heads, self.groups, self.limit = heads, groups, limit

            def forward(self, x):
                recent = x if x.shape[1] <= self.limit else x[:, -self.limit :]
                window = x[:, -self.limit :]
                keys = x[:, None].expand(-1, self.groups, -1)
                shared = share(keys, self.heads // self.groups)
                wide = x.float()
                box = {"x": x}
                again = box["x"] * 2
                return recent, window, shared, wide, again


        sizes = [int(size) for size in sys.argv[2:]]
        Net(*sizes)(torch.ones(2, 5, dtype=getattr(torch, sys.argv[1])))
        """)  # fmt: skip
    assert cli("annotate", "net.py", run("net.py", "float32", 3, 3, 8)).status == 0
    claims = cli("verify", "--format=json", run("net.py", "float16", 6, 3, 4)).json["claims"]
    assert len(claims) == 6
    assert {claim["verdict"] for claim in claims} <= {"proved", "consistent"}


def test_recording_keeps_no_tensor_alive_and_its_journal_stops_growing(write, cli):
    write("net.py", """
        import gc, glob, os, weakref

        import torch


        def step(x):
            y = (x * 2).transpose(0, 1)
            alive = weakref.ref(y)
            del y
            assert alive() is None
            return x[x > 0.5]


        def journal_size():
            folder = os.path.dirname(os.environ["ANNOLINT_PLAN"])
            return sum(map(os.path.getsize, glob.glob(folder + "/*.journal")))


        gc.disable()
        for length in range(2, 400):
            step(torch.rand(3, length))
            if length == 100:
                early = journal_size()
        assert journal_size() == early
        """)  # fmt: skip
    assert cli("annotate", "net.py", run("net.py")).status == 0
    assert any(note.startswith("y.shape=(") for note in notes("net.py"))


def test_a_failed_run_writes_nothing(write, cli):
    path = write("net.py", SMALL + "sys.exit(3)\n")
    before = path.read_bytes()
    result = cli("annotate", "net.py", run("net.py"))
    assert result.status == 2
    assert "3" in result.err
    assert path.read_bytes() == before


def test_a_file_edited_meanwhile_is_not_overwritten(write, cli):
    path = write("net.py", SMALL + 'open(__file__, "a").write("# mine\\n")\n')
    before = path.read_bytes()
    result = cli("annotate", "net.py", run("net.py"))
    assert result.status == 2
    assert "edited" in result.err
    assert path.read_bytes() == before + b"# mine\n"


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ("x = 1\n", [], "--run"),
        ("x = 1\n", [run("net.py")], "no tensor"),
        ("x = 1\n", [run("-c", "pass")], "none of the files"),
        ("x = (\n", [run("net.py")], "net.py:1: syntax error"),
        ("x = 1\n", ["--diff", "--format=json"], "--format"),
    ],
)
def test_misuse_gets_a_clear_error(write, cli, source, options, message):
    write("net.py", source)
    result = cli("annotate", "net.py", *options)
    assert result.status == 2
    assert message in result.err
