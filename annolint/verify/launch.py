"""Starts a command with recorders inside each of its Python processes, and collects their journals."""

from __future__ import annotations

import contextlib
import os
import pickle
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from annolint import runtime
from annolint.errors import AnnolintError
from annolint.runtime.crash import CRASHES, Crash, CrashRecorder
from annolint.runtime.inject import LOADED
from annolint.runtime.journal import Entries, read_journals
from annolint.runtime.plan import PLAN_VARIABLE, Plan, Recorder
from annolint.runtime.tracer import FAULTS
from annolint.settings import Settings
from annolint.source.document import Document

_STARTUP = str(Path(runtime.__file__).resolve().with_name("startup"))
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=.*", re.DOTALL)
_SHELL_OPERATORS = {"&&", "||", "|", ";", ">", ">>", "<", "2>&1", "&"}
_PYTHON = re.compile(r"python[\d.]*(?:exe)?")
_EXAMPLE = "python demo.py"
_STDERR = 2
_UNREACHED = (
    "{run} loaded none of the files to check. See that it imports these very files and not an "
    "installed copy, that it starts Python 3.10 or newer, and that it neither passes -I, -E or -S "
    "nor clears PYTHONPATH"
)


class Run(NamedTuple):
    command: str
    folder: Path | None = None
    """Where a run from the settings starts; None for one from the command line."""


class Recording(NamedTuple):
    run: Run
    status: int
    processes: list[Entries]

    def entries(self, topic: str) -> Iterator[tuple[Any, Any]]:
        """Each key and value of a topic, from every process."""
        for process in self.processes:
            yield from process.get(topic, {}).items()

    @property
    def has_reached_files(self) -> bool:
        return any(self.entries(LOADED))

    @property
    def crash(self) -> Crash | None:
        """Of several processes, the first to fail, since the others may only follow."""
        crashes = [crash for _, crash in self.entries(CRASHES) if crash and self.status]
        return min(crashes, key=lambda crash: (not crash.is_fatal, crash.time), default=None)


def choose_runs(commands: Sequence[str] | None, settings: Sequence[Settings]) -> list[Run]:
    """Those of the command line, or else those of the files' settings; there may be none."""
    if commands:
        return [Run(command) for command in commands]
    return list(dict.fromkeys(Run(command, s.root) for s in settings for command in s.runs))


def real_path(document: Document) -> str:
    """How recorders and journals name a file."""
    return os.path.realpath(document.path)


@contextlib.contextmanager
def written_plan(documents: Sequence[Document], recorders: Sequence[Recorder]) -> Iterator[str]:
    """The plan's path, in a private folder that also takes the journals."""
    sources = {real_path(document): document.data for document in documents}
    plan = Plan(sources, (*recorders, CrashRecorder(sources)))
    with tempfile.TemporaryDirectory(prefix="annolint-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "plan")
        path.write_bytes(pickle.dumps(plan, protocol=4))
        yield str(path)


def injecting_variables(plan_path: str, python_path: str | None) -> dict[str, str]:
    entries = filter(None, (_STARTUP, python_path))
    return {PLAN_VARIABLE: plan_path, "PYTHONPATH": os.pathsep.join(entries)}


def collect(run: Run, status: int, plan_path: str) -> Recording:
    recording = Recording(run, status, read_journals(os.path.dirname(plan_path)))
    for (path, is_unchanged), _ in recording.entries(LOADED):
        if not is_unchanged:
            raise AnnolintError(f"{path} was edited during the run; run again")
    for _, fault in recording.entries(FAULTS):
        raise AnnolintError(f"a probe failed, which is a bug in annolint:\n{fault}")
    return recording


def record(
    documents: Sequence[Document],
    recorders: Sequence[Recorder],
    runs: Sequence[Run],
    keep_stdout: bool = False,
) -> list[Recording]:
    """Ends with the first run that fails. The runs print to stderr, unless `keep_stdout`."""
    commands = [_split(run.command) for run in runs]
    recordings = []
    for run, (variables, words) in zip(runs, commands, strict=True):
        with written_plan(documents, recorders) as plan_path:
            environment = {**os.environ, **variables}
            environment |= injecting_variables(plan_path, environment.get("PYTHONPATH"))
            stdout = None if keep_stdout else _STDERR
            try:
                process = subprocess.run(words, cwd=run.folder, env=environment, stdout=stdout)
            except OSError as error:
                hint = f"; a run is a whole command, such as `{_EXAMPLE}`"
                message = f"cannot start `{words[0]}`: {error.strerror}"
                raise AnnolintError(message + hint * words[0].endswith(".py")) from None
            recordings.append(recording := collect(run, process.returncode, plan_path))
        if recording.status:
            return recordings
        # The settings list the runs of a whole project, and one may be for other files.
        if run.folder is None and not recording.has_reached_files:
            raise AnnolintError(_UNREACHED.format(run=f"`{run.command}`"))
    if runs and not any(recording.has_reached_files for recording in recordings):
        raise AnnolintError(_UNREACHED.format(run="each run of the settings"))
    return recordings


def _split(command: str) -> tuple[dict[str, str], list[str]]:
    """The leading `NAME=value` words, with or without `env`, and the rest."""
    try:
        # On Windows a backslash separates folders, and escapes nothing.
        words = shlex.split(command.replace("\\", "\\\\") if os.name == "nt" else command)
    except ValueError as error:
        raise AnnolintError(f"cannot read the command `{command}`: {error}") from None
    if operator := next(
        (w for w in words if w in _SHELL_OPERATORS and f" {w} " in f"{command} "), None
    ):
        raise AnnolintError(f"a run has no shell, so `{operator}` cannot work; use `sh -c '…'`")
    if words[:1] == ["env"] and words[1:] and _ASSIGNMENT.fullmatch(words[1]):
        del words[0]
    variables = {}
    while words and _ASSIGNMENT.fullmatch(words[0]):
        name, _, variables[name] = words.pop(0).partition("=")
    if not words:
        raise AnnolintError(f"the run `{command}` names no program")
    # A bare interpreter would wait at its prompt.
    if len(words) == 1 and _PYTHON.fullmatch(Path(words[0]).name):
        raise AnnolintError(f'`{command}` runs no script; quote the whole command: "{_EXAMPLE}"')
    return variables, words
