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
    files = ["decoder.py", "operations.py", "styles.py", "vision.py"]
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


@pytest.mark.parametrize(
    "expected",
    [
        "hidden.shape=(2*layers, B, width) | dtype=x.dtype",
        "stacked.shape=(S, B, width) | dtype=x.dtype",
        "weights.shape=(B, S, S-1) | dtype=x.dtype",
    ],
)
def test_recurrent_models_are_followed(annotated, expected):
    assert expected in notes(annotated / "styles.py")


def test_equal_sizes_in_code_that_is_not_followed_name_nothing_wrongly(write, cli):
    write("other.py", """
        import torch


        class Patches(torch.nn.Module):
            def __init__(self, size):
                super().__init__()
                self.size = size

            def forward(self, x):
                return torch.nn.functional.unfold(x, self.size, stride=self.size).mT
        """)  # fmt: skip
    write("net.py", """
        import sys

        import other
        import torch
        from torch import nn


        class Stage(nn.Module):
            def forward(self, x):
                width = x.shape[-1] // 2
                y = nn.functional.max_pool2d(x, 2, ceil_mode=True)
                return y[..., :width]


        class Net(nn.Module):
            def __init__(self, size, classes):
                super().__init__()
                self.size, self.past = size, None
                self.patches = other.Patches(size)
                self.head = nn.Sequential(other.Patches(1), nn.Linear(3, classes))
                self.stages = nn.Sequential(Stage(), Stage(), Stage())

            def forward(self, image, x):
                patches = self.patches(image)
                logits = self.head(image[:, :, :1, :3])
                small = self.stages(image)
                pieces = torch.stack(x.split(self.size, 2))
                if x.shape[1] == x.shape[2]:
                    padded = x.clone()
                else:
                    padded = nn.functional.pad(x, (0, 0, 0, 1))
                again = padded + 1
                if self.past is None:
                    self.past = x
                else:
                    self.past = torch.cat([self.past, x], 1)
                whole = self.past * 2


        class Attend(nn.Module):
            def forward(self, query, key, mask):
                scores = query @ key.T + mask
                return scores


        size, classes, height, width, steps, dim, keys, calls = map(int, sys.argv[1:])
        net = Net(size, classes)
        for _ in range(calls):
            net(torch.ones(2, 3, height, width), torch.ones(2, steps, dim))
        x = torch.ones(steps, dim)
        Attend()(x, x, torch.ones(steps, steps))
        Attend()(x, torch.ones(keys, dim), torch.ones(steps, keys))
        """)  # fmt: skip
    assert cli("annotate", "net.py", run("net.py", 4, 3, 8, 8, 8, 8, 8, 1)).status == 0
    claims = cli("verify", "--format=json", run("net.py", 2, 5, 16, 24, 7, 10, 9, 2)).json["claims"]
    verdicts = [claim["verdict"] for claim in claims]
    assert "refuted" not in verdicts
    assert verdicts.count("proved") > 5


def test_the_patterns_of_einops_are_read(write, cli):
    """A stand-in with einops's names: only the pattern tells these square axes apart."""
    write("einops/__init__.py", "def einsum(a, b, pattern):\n    return b @ a.T\n")
    write("einops/layers/torch.py", """
        import torch


        class Rearrange(torch.nn.Module):
            def __init__(self, pattern):
                super().__init__()
                self.pattern, self.axes_lengths = pattern, {}

            def forward(self, x):
                return x.T
        """)  # fmt: skip
    write("net.py", """
        import torch
        from einops import einsum
        from einops.layers.torch import Rearrange


        def f(x, y):
            (rows, dim), (keys, _) = x.shape, y.shape
            swapped = Rearrange("row dim -> dim row")(x)
            scores = einsum(x, y, "row dim, key dim -> key row")


        f(torch.ones(4, 4), torch.ones(4, 4))
        """)  # fmt: skip
    tensors = cli("annotate", "net.py", "--format=json", run("net.py")).json["tensors"]
    assert [tensor["dims"] for tensor in tensors] == [["dim", "rows"], ["keys", "rows"]]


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
