"""The hook, `--since` and the language server beside `check`: `python -m benchmarks.front_ends`."""

from __future__ import annotations

import os
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.check import BIN, COLD, Command, compare
from benchmarks.corpus import model_files, sample_files, typical_file, write_corpus
from tests.integrations.lsp_client import Client

EDITS = 15


def server_latency(title: str, path: Path) -> None:
    text, client = path.read_text(encoding="utf-8"), Client()
    client.open(str(path), text)
    seconds = []
    for number in range(EDITS):
        start = time.perf_counter()
        client.change(f"{text}\nedit = {number}\n")
        seconds.append(time.perf_counter() - start)
    client.watchdog.cancel()
    client.process.communicate()
    lines, middle = text.count("\n"), statistics.median(seconds)
    print(f"\n{title}: {lines:,} lines")
    print(f"  edit to findings: median {middle * 1e3:.0f} ms, worst {max(seconds) * 1e3:.0f} ms")


def commit_and_edit(files: list[Path]) -> None:
    folder = files[0].parent
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    for command in (
        ["git", "init"],
        [BIN / "annolint", "init", "--no-baseline"],
        ["git", "add", "."],
        ["git", *identity, "commit", "-m", "Annotate"],
    ):
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    hooks = folder / ".pre-commit-config.yaml"
    hooks.write_text(hooks.read_text().replace("annolint check", "annolint check --no-cache -j1"))
    for path in files:
        path.write_bytes(path.read_bytes().replace(b"dim=-1", b"dim=-2") + b"edited = True\n")


def main() -> None:
    sample = sample_files(model_files())
    commands: dict[str, Command] = {
        "check": COLD,
        "check --since": [*COLD, "--since=HEAD"],
        "pre-commit run": [BIN / "pre-commit", "run", "--files"],
    }
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["PATH"] = f"{BIN}{os.pathsep}{os.environ['PATH']}"
        os.environ["PRE_COMMIT_HOME"] = os.path.join(scratch, "pre-commit")
        one = write_corpus(Path(scratch, "one"), [typical_file(sample)])
        dense = write_corpus(Path(scratch, "dense"), [typical_file(sample)], share=1, copies=4)
        many = write_corpus(Path(scratch, "many"), sample)
        server_latency("Language server", one[0])
        server_latency("Language server, ten times the notes", dense[0])
        for title, files in (("One file", one), ("Ten times the notes", dense), ("Many", many)):
            commit_and_edit(files)
            compare(f"{title}, all edited", commands, files, rounds=3)


if __name__ == "__main__":
    main()
