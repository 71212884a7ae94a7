"""The edit sets that were written blind, judged by the commands in a real repository.

`python -m tests.drift.blind_sets` prints the scores of `check --since` and `verify` together.
"""

import contextlib
import io
import json
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from annolint.cli import main
from annolint.settings import read_toml
from annolint.source.reader import read_document
from tests.drift.edit_sets import FIXTURES, load_edits

SETS = sorted((FIXTURES / "blind").iterdir())


def edits_of(folder):
    return load_edits([folder / "edits.toml"])


def commit_copy(folder, project):
    shutil.copytree(folder, project, dirs_exist_ok=True)
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Annotate"]):
        subprocess.run(["git", *command], cwd=project, check=True, capture_output=True)


@contextlib.contextmanager
def applied(edit, project):
    path = project / edit.source
    original = path.read_bytes()
    path.write_bytes(edit.apply(original.decode()).encode())
    yield
    path.write_bytes(original)


def reported(*arguments):
    """The text of each note that a command reports; empty for a finding on code."""
    with contextlib.redirect_stdout(io.TextIOWrapper(io.BytesIO(), encoding="utf-8")) as out:
        status = main([*map(str, arguments), "--format=json"])
    assert status in (0, 1)
    texts = []
    for finding in json.loads(out.buffer.getvalue())["findings"]:
        notes = read_document(Path(finding["path"]).read_bytes(), finding["path"]).notes
        texts.append("".join(n.text for n in notes if n.line <= finding["line"] <= n.end_line))
    return texts


def checked(project):
    return reported("check", project, "--since=HEAD", "--no-cache", "--jobs=1")


def score(folder, project):
    commit_copy(folder, project)
    run = shlex.join([sys.executable, str(project / read_toml(folder / "edits.toml")["source"])])
    counts = Counter()
    for edit in edits_of(folder):
        with applied(edit, project):
            notes = checked(project)
            if not (edit.breaks and any(edit.breaks in note for note in notes)):
                notes += reported("verify", project, "--run", run)
        kind = "breaking" if edit.breaks else "neutral" if edit.neutral else "harmless"
        counts[kind] += 1
        counts[f"{kind} and reported"] += bool(notes)
        counts["the very note reported"] += bool(edit.breaks) and any(
            edit.breaks in n for n in notes
        )
    return dict(sorted(counts.items()))


if __name__ == "__main__":
    for folder in SETS:
        with tempfile.TemporaryDirectory() as scratch:
            print(folder.name, score(folder, Path(scratch)), flush=True)
