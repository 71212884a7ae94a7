import json
import re
import shlex
import sys
import textwrap
from types import SimpleNamespace

import pytest

from annolint.cli import main

PYTHON = shlex.quote(sys.executable)


@pytest.fixture
def verify(tmp_path, monkeypatch, capfd):
    """Writes model.py and other files, and verifies model.py against the runs."""
    monkeypatch.chdir(tmp_path)

    def run(source, *runs, options=(), **files):
        for name, text in {"model": source, **files}.items():
            data = text if isinstance(text, bytes) else textwrap.dedent(text).encode()
            (tmp_path / f"{name}.py").write_bytes(data)
        commands = [re.sub(r"\bPY\b", lambda _: PYTHON, run) for run in runs or ["PY model.py"]]
        arguments = [word for command in commands for word in ("--run", command)]
        status = main(["verify", "model.py", "--format", "json", *options, *arguments])
        out, err = capfd.readouterr()
        report = json.loads(out) if out else {"claims": [], "findings": []}
        verdicts = [claim["verdict"] for claim in report["claims"]]
        return SimpleNamespace(status=status, err=err, verdicts=verdicts, **report)

    return run


@pytest.fixture
def judge(verify):
    """Checks each claim against the verdict that `#=> verdict` gives on its line."""

    def run(source, *runs):
        lines = textwrap.dedent(source).split("\n")
        marks = (line.partition("#=>")[2].split() for line in lines)
        expected = [(n, verdict) for n, mark in enumerate(marks, 1) for verdict in mark]
        result = verify("\n".join(line.partition("#=>")[0].rstrip() for line in lines), *runs)
        assert result.status != 2, result.err
        assert [(claim["line"], claim["verdict"]) for claim in result.claims] == expected
        return result

    return run
