"""Shared fixtures. The CUDA tests load this file too, so it imports only pytest at the top."""

import json
import textwrap
from typing import NamedTuple

import pytest


class Result(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def codes(self):
        return [finding["code"] for finding in self.json["findings"]]


@pytest.fixture(autouse=True)
def english_messages(monkeypatch):
    monkeypatch.setenv("LC_ALL", "C.UTF-8")


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file, dedented, in a scratch project that is also the working folder."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).lstrip("\n").encode()
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process."""
    from annolint.cli import main

    def cli(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as stop:
            status = stop.code
        return Result(status, *capsys.readouterr())

    return cli


@pytest.fixture
def lint():
    """The (code, line, column) of each finding in a snippet."""
    from annolint.batch import Options, Task, check_task
    from annolint.settings import Settings

    def lint(source, path="model.py", **settings):
        data = textwrap.dedent(source).lstrip("\n").encode()
        outcome = check_task(Task(path, Settings(**settings), Options(), data=data))
        return [(finding.code, finding.line, finding.column) for finding in outcome.findings]

    return lint
