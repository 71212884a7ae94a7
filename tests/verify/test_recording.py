import ast
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from annolint.runtime.instrument import Instrumenter
from annolint.runtime.journal import Journal
from annolint.runtime.plan import Moment, Point
from annolint.runtime.tracer import Tracer
from annolint.settings import SettingsFinder
from annolint.verify import api
from annolint.verify.launch import Run

MODEL = """
    import numpy as np
    def test_sizes(rows=2, columns=3):
        x = np.zeros((rows, columns))  # (rows, columns)
        assert x.size
        return None
    if __name__ == "__main__":
        test_sizes()
"""
BY_PATH = """
    import importlib.util as util
    spec = util.spec_from_file_location("other", "model.py")
    spec.loader.exec_module(module := util.module_from_spec(spec))
    module.test_sizes()
"""
IN_POOL = """
    import model, multiprocessing, sys
    if __name__ == "__main__":
        with multiprocessing.get_context(sys.argv[1]).Pool(1) as pool:
            pool.apply(model.test_sizes)
"""


@pytest.mark.parametrize(
    "run",
    [
        "PY model.py",
        "PY -m model",
        "PY by_path.py",
        "PY in_pool.py fork",
        "PY in_pool.py spawn",
        "PY -m pytest -q model.py",
        "PY -m cProfile -o profile.out model.py",
        "PYTHONPATH=elsewhere PY -W error ./model.py",
    ],
)
def test_any_way_of_loading_leaves_no_probed_bytecode(verify, run):
    result = verify(MODEL, run, run, by_path=BY_PATH, in_pool=IN_POOL)
    assert (result.status, result.verdicts) == (0, ["proved"]), result.err
    assert not [path for path in Path().rglob("*.pyc") if b"__annolint__" in path.read_bytes()]


def test_the_program_behaves_as_it_does_alone(verify):
    source = """
        "The docstring."
        from __future__ import annotations
        import random, sys, traceback, weakref, numpy as np
        def f(n: Unknown):
            "Its own."
            x = np.zeros((n, 2))  # (n, 2)
            alive = weakref.ref(x)
            del x
            print(alive(), sorted(locals()), random.random())
            return 1 / 0  # (n,)
        random.seed(0)
        print(__doc__, f.__doc__, __file__, __spec__, sys.argv, sys.path[0], sorted(globals()))
        try:
            f(3)
        except ZeroDivisionError:
            print(traceback.format_exc())
    """
    result = verify(source, "PY model.py one")
    alone = subprocess.check_output([sys.executable, "model.py", "one"], text=True)
    assert result.err == alone
    assert result.verdicts == ["proved", "not-run"]


def test_coverage_sees_the_same_lines_and_branches(verify):
    pytest.importorskip("coverage")
    source = MODEL.replace("return None", "if rows:\n            y = x.T  # (columns, rows)")
    command = "-m coverage run --branch model.py"
    report = [sys.executable, "-m", "coverage", "report", "-m", "--include=model.py"]
    assert verify(source, f"PY {command}").verdicts == ["proved", "proved"]
    probed = subprocess.check_output(report)
    subprocess.check_call([sys.executable, *command.split()])
    assert probed == subprocess.check_output(report)


def test_compiled_code_runs_unprobed_and_in_one_graph(verify):
    source = """
        import torch
        def f(x, n):
            y = x.relu()  # (n, 3)
            return y
        def broken(x, n):
            y = x.relu()  # (n, 3)
            print(end="", flush=True)
            return y + 1
        x = torch.ones(2, 3)
        assert torch.compile(f, backend="eager", fullgraph=True)(x, 2).sum() == 6
        assert torch.compile(broken, backend="eager")(x, 2).sum() == 12
        z = torch.jit.trace(lambda x: f(x, 2), x, check_trace=False)(x)  # (2, 3)
    """
    result = verify(source)
    assert (result.status, result.verdicts) == (0, ["not-run", "not-run", "proved"]), result.err
    eager = verify(source, "TORCHDYNAMO_DISABLE=1 PY model.py")
    assert eager.verdicts == ["proved"] * 3, eager.err


def test_the_processes_of_torchrun_are_merged(verify):
    source = """
        import os, numpy as np
        rank, n = int(os.environ["RANK"]), 4
        x = np.zeros(n + rank)  # (n,)
        if rank:
            y = np.zeros(n)  # (n,)
    """
    launcher = "PY -m torch.distributed.run --master-addr=127.0.0.1 --master-port=0"
    result = verify(source, f"{launcher} --nproc-per-node=2 model.py")
    assert result.verdicts == ["refuted", "proved"], result.err


def test_a_crash_is_explained(verify):
    source = """
        import numpy as np
        def project(x, weight, n, d):
            # x: (n, d)
            return x @ weight
        def main(n=2, d=3):
            x = np.zeros((d, n))  # (n, d)
            project(x, np.zeros((d, 5)), n, d)
        main()
    """
    result = verify(source)
    assert (result.status, result.verdicts) == (2, ["refuted", "refuted"])
    assert "model.py:5: ValueError: matmul" in result.err
    assert "x: (3, 2) float64" in result.err
    assert "weight: (3, 5) float64" in result.err
    assert "first refuted claim: model.py:7" in result.err
    assert result.failure["tensors"]["x"]["shape"] == [3, 2]


def test_a_killed_run_keeps_its_verdicts(verify):
    result = verify(MODEL + "        import os; os.kill(os.getpid(), 9)\n")
    assert (result.status, result.verdicts) == (2, ["proved"])


@pytest.mark.parametrize(
    ("run", "message"),
    [
        ("PY -c pass", "loaded none of the files"),
        ("PY -E model.py", "loaded none of the files"),
        ("./no-such-program", "cannot start"),
        ("PY 'model.py", "cannot read the command"),
        ("PY model.py && true", "no shell"),
        ("", "names no program"),
    ],
)
def test_a_run_that_cannot_work_is_an_error(verify, run, message):
    result = verify(MODEL, run)
    assert result.status == 2
    assert message in result.err


def test_the_environments_own_sitecustomize_still_runs(verify):
    result = verify(MODEL, "PYTHONPATH=. PY model.py", sitecustomize="print('customised')")
    assert (result.verdicts, result.err) == (["proved"], "customised\n")


@pytest.mark.parametrize("options", [[], ["-n", "2"]])
def test_pytest_plugin(tmp_path, options):
    (tmp_path / "model.py").write_text(textwrap.dedent(MODEL).replace("x.size", "x.T.size"))
    (tmp_path / "conftest.py").write_text("import model")
    (tmp_path / "test_it.py").write_text("import model\ndef test_it(): model.test_sizes()")
    plugins = ["-p", "annolint.integrations.pytest_plugin", "-p", "xdist.plugin"]
    command = [sys.executable, "-m", "pytest", *plugins, "--annolint=model.py", *options]
    root = str(Path(__file__).parents[2])
    variables = {**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTHONPATH": root}

    def run():
        return subprocess.run(command, cwd=tmp_path, env=variables, capture_output=True, text=True)

    passed = run()
    assert passed.returncode == 0, passed.stdout + passed.stderr
    assert "1 claim: 1 proved" in passed.stdout
    (tmp_path / "model.py").write_text(textwrap.dedent(MODEL).replace("# (rows", "# (columns"))
    failed = run()
    assert failed.returncode == 1
    assert "model.py:4:38: AL601" in failed.stdout
    command[command.index("--annolint=model.py")] = "--annolint-strict"
    assert "needs --annolint=PATH" in run().stderr


def test_module_tree_and_verdicts_by_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """
        import torch
        class Net(torch.nn.Module):
            def __init__(self):
                super().__init__()
                self.late, self.early = torch.nn.Linear(4, 5), torch.nn.Linear(3, 4)
            def forward(self, x):
                return self.late(self.early(x))  # (2, 5)
        if __name__ == "__main__":
            Net()(x=torch.zeros(2, 3))
    """
    Path("model.py").write_text(textwrap.dedent(source))
    plans, _ = api.plan_files(["model.py"], SettingsFinder())
    runs = [Run(f"'{sys.executable}' {rest}") for rest in ("model.py", "-c 'import model'")]
    verification = api.verify(plans, runs, with_modules=True)
    assert [run.claims[0].verdict.value for run in verification.runs] == ["proved", "not-run"]
    (root,) = verification.runs[0].modules
    assert (root.class_name, root.parameters, root.inputs[0].shape) == ("Net", 41, (2, 3))
    children = [(child.name, child.order, child.outputs[0].shape) for child in root.children]
    assert children == [("late", 2, (2, 5)), ("early", 1, (2, 4))]


def test_a_function_pickled_by_value_runs_in_another_process(verify):
    result = verify("""
        import subprocess, sys
        import dill, numpy as np
        def double(x):
            y = x * 2  # (3,)
            return y
        double(np.ones(3))
        child = "import dill, numpy, sys; print(dill.load(sys.stdin.buffer)(numpy.ones((2, 2))).sum())"
        sent = dill.dumps(double, recurse=True)
        assert subprocess.check_output([sys.executable, "-c", child], input=sent).strip() == b"8.0"
    """)
    assert (result.status, result.verdicts) == (0, ["proved"])


@pytest.mark.parametrize("name", ["argparse", "asyncio/tasks", "dataclasses", "tempfile"])
def test_real_code_compiles_with_a_probe_on_every_statement(name, tmp_path):
    tree = ast.parse(Path(os.__file__).parent.joinpath(f"{name}.py").read_bytes())
    before = ast.dump(tree)
    statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
    probes = {
        Point.at(moment, s): [0] for s in statements for moment in (Moment.BEFORE, Moment.AFTER)
    }
    probed = Instrumenter(Tracer((), Journal(str(tmp_path))), probes).module(tree)
    assert "__annolint__" in compile(probed, name, "exec").co_names
    assert ast.dump(tree) == before
