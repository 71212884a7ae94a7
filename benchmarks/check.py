"""`annolint check` beside other linters, as whole processes: `python -m benchmarks.check`."""

from __future__ import annotations

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

import annolint
from benchmarks.corpus import model_files, sample_files, typical_file, write_corpus

Command = Sequence[str | Path]

BIN = Path(sys.executable).parent
CHECK = [BIN / "annolint", "check"]
COLD = [*CHECK, "--no-cache", "--jobs=1"]
PARSE = "import sys, libcst\nfor path in sys.argv[1:]: libcst.parse_module(open(path, 'rb').read())"
PEERS: dict[str, Command] = {
    "pylint": [BIN / "pylint", "--disable=all", "--enable=fixme", "--persistent=n"],
    "libcst parse": [sys.executable, "-c", PARSE],
    "flake8": [BIN / "flake8", "--isolated", "--jobs=1"],
    "ruff": [BIN / "ruff", "check", "--isolated", "--no-cache"],
}


def measure(command: Command, folder: Path) -> tuple[float, float]:
    """Seconds, and the peak megabytes of the largest process."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if command[0] == CHECK[0] and process.returncode not in (0, 1):
        raise SystemExit(f"failed: {command}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def compare(title: str, commands: Mapping[str, Command], files: list[Path], rounds: int) -> None:
    """Takes turns, so that a busy machine slows all alike. Ratios are to the first command."""
    # pip compiled the peers. An editable install would compile on every run where Python may not
    # write bytecode, as in many containers.
    compileall.compile_dir(Path(annolint.__file__).parent, quiet=1)
    lines = sum(path.read_bytes().count(b"\n") for path in files)
    names = [path.name for path in files]
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            samples[name].append(measure([*command, *names], files[0].parent))
    medians = {name: statistics.median(s for s, _ in runs) for name, runs in samples.items()}
    first = next(iter(medians))
    print(f"\n{title}: {len(files)} files, {lines:,} lines")
    print(f"  {'':24}{'seconds':>8}{'MB':>6}{'÷ ' + first:>20}")
    for name, seconds in medians.items():
        peak = max(megabytes for _, megabytes in samples[name])
        print(f"  {name:24}{seconds:8.3f}{peak:6.0f}{seconds / medians[first]:20.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="the median is shown")
    parser.add_argument("--offset", type=int, default=0, help="0 to 24: picks another sample")
    args = parser.parse_args()
    sources = model_files()
    sample = sample_files(sources, args.offset)
    single = typical_file(sample)
    with tempfile.TemporaryDirectory() as scratch:
        many = write_corpus(Path(scratch, "many"), sample)
        one = write_corpus(Path(scratch, "one"), [single])
        dense = write_corpus(Path(scratch, "dense"), [single], share=1, copies=4)
        # Fixit uses every core unless it is held to one.
        fixit = ["taskset", "-c", "0", BIN / "fixit", "lint"]
        compare("One job, no cache", {"annolint": COLD, **PEERS, "Fixit": fixit}, many, args.rounds)
        two_jobs = {"two jobs": [*COLD, "--jobs=2"], "one job": COLD}
        compare("Jobs", two_jobs, many, 10 * args.rounds + 1)
        measure(CHECK, many[0].parent)
        compare("Warm cache", {"annolint": CHECK, "pylint": PEERS["pylint"]}, many, args.rounds)
        compare("One file, no cache", {"annolint": COLD, **PEERS}, one, 2 * args.rounds + 1)
        others: dict[str, Command] = {
            "check": COLD,
            "check --diff": [*COLD, "--diff"],
            "check --move-notes": [*COLD, "--diff", "--move-notes=above"],
            "check --format sarif": [*COLD, "--format=sarif"],
            "report": [BIN / "annolint", "report", "--jobs=1"],
            "order": [BIN / "annolint", "order", "--jobs=1"],
            "pylint": PEERS["pylint"],
            "pylint with the plugin": [
                *PEERS["pylint"], "--load-plugins=annolint.pylint", "--enable=annolint",
            ],
        }  # fmt: skip
        compare("Other commands", others, many, args.rounds)
        compare("Other commands, one file", others, one, args.rounds)
        compare("Other commands, ten times the notes", others, dense, args.rounds)
        everything = write_corpus(Path(scratch, "all"), sources)
        compare(
            "All model files",
            {"annolint": COLD, "libcst parse": PEERS["libcst parse"]},
            everything,
            1,
        )


if __name__ == "__main__":
    main()
