"""How much of transformers `annotate` names, and what `verify` makes of it at other sizes.

`python -m benchmarks.annotate [--tuning] [--runs 1]`
"""

from __future__ import annotations

import argparse
import json
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

from annolint.edits import Edit, apply_edits, delete_lines
from annolint.source.reader import read_document
from benchmarks.corpus import model_files

TUNING = "bart bert deepseek_v3 gpt2 gpt_neox llama mixtral qwen3 t5 vit"
# Drawn at random from those that build at all four sizes and had not been looked at.
HELD_OUT = """afmoe arcee biogpt codegen convbert eurobert glm_moe_dsa hyperclovax ibert jais2
jina_embeddings_v3 lara_mini longformer longt5 minicpm5_moe ministral mobilenet_v1 nystromformer
olmo olmo_hybrid pp_lcnet qwen3_moe roformer seamless_m4t_v2 trocr vaultgemma"""
CHECKS = {"a fourth size": "3", "generation": "3 generate", "bfloat16": "3 bfloat16"}


def copy_bare(source: Path, folder: Path) -> None:
    document = read_document(source.read_bytes(), source.name)
    edits = (
        delete_lines(comment.line, comment.line) if comment.own_line else Edit(comment.range(), "")
        for comment in document.comments
    )
    (folder / source.name).write_bytes(apply_edits(document, edits).data)


def annolint(command: str, folder: Path, *options: str) -> Any:
    line = [sys.executable, "-m", "annolint", command, str(folder), "--format=json", *options]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if result.returncode > 1:
        raise SystemExit(result.stderr)
    return json.loads(result.stdout)


def run_option(folder: Path, arguments: str) -> str:
    line = [sys.executable, "-m", "benchmarks.architectures", str(folder), *arguments.split()]
    return f"--run={shlex.join(line)}"


def measure(folder: Path, runs: int) -> None:
    options = [run_option(folder, str(size)) for size in range(runs)]
    start = time.perf_counter()
    for option in options:
        subprocess.run(shlex.split(option.removeprefix("--run=")), check=True)
    middle = time.perf_counter()
    tensors = annolint("annotate", folder, *options)["tensors"]
    ratio = (time.perf_counter() - middle) / (middle - start)
    assigned = [
        tensor["dims"] if tensor["written"] else ["?"] for tensor in tensors if tensor["target"]
    ]
    kinds = Counter(
        "?" if "?" in dims else "..." if "..." in dims else "named" for dims in assigned
    )
    print(f"{runs} run(s), {ratio:.1f} times as long as the runs alone; {len(assigned)} tensors:")
    print("  " + ", ".join(f"{kind} {n / len(assigned):.1%}" for kind, n in kinds.most_common()))
    findings = annolint("check", folder, "--no-cache", "--ignore=AL104,AL201")["findings"]
    print(f"  findings of check on the notes: {len(findings)}")
    for name, arguments in CHECKS.items():
        claims = annolint("verify", folder, run_option(folder, arguments))["claims"]
        verdicts = Counter(refuted=0)
        verdicts.update(claim["verdict"] for claim in claims)
        print(f"  verify, {name}: " + ", ".join(f"{n} {v}" for v, n in sorted(verdicts.items())))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="measure the tuning set instead")
    parser.add_argument("--runs", type=int, choices=(1, 2, 3), default=3)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the results")
    args = parser.parse_args()
    names = (TUNING if args.tuning else HELD_OUT).split()
    with tempfile.TemporaryDirectory() as scratch:
        folder = args.keep or Path(scratch, "models")
        folder.mkdir()
        for source in model_files():
            if source.stem.removeprefix("modeling_") in names:
                copy_bare(source, folder)
        print(f"{len(names)} architectures")
        measure(folder, args.runs)


if __name__ == "__main__":
    main()
