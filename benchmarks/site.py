"""`annolint site` by size, beside plain highlighted pages: `python -m benchmarks.site`."""

from __future__ import annotations

import argparse
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

FUNCTION = """
    def step_{n}(self, x, scale):
        # 【结构层】 第 {n} 步：先做旋转位置编码，再把结果写进键值缓存，供之后的词元查看。
        hidden = self.proj(x).view(x.shape[0], -1, self.n_heads, self.head_dim)
        # 【数据流层】 hidden.shape=(B, S, H, D) | dtype=torch.float32
        hidden = hidden.transpose(1, 2).contiguous()
        scores = torch.matmul(hidden, hidden.transpose(-1, -2)) * scale
        # 【算法层】 s=h·hᵀ×c，s对应scores，h对应hidden，c对应scale，即 $s = c h h^T$
        if self.training:
            scores = scores.float()
            # 【工程层】 先转成 float32 再做 softmax，否则半精度的指数会溢出（第 {n} 处）。
        return scores.softmax(dim=-1)
"""
FUNCTIONS_IN_3000_LINES = 250
HIGHLIGHTED = "markdown_extensions: [pymdownx.highlight, pymdownx.superfences]\nsite_name: plain\n"


def source(functions: int) -> str:
    """Twelve lines and four notes for each function."""
    return "class Block(nn.Module):" + "".join(FUNCTION.format(n=n) for n in range(functions))


def cpu_seconds(command: list[str], folder: Path) -> float:
    def used() -> float:
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = used()
    environment = os.environ | {"NO_MKDOCS_2_WARNING": "1"}
    subprocess.run(
        [sys.executable, "-m", *command],
        cwd=folder,
        env=environment,
        check=True,
        capture_output=True,
    )
    return used() - before


def compare(count: int, functions: int, rounds: int) -> None:
    theme = files("annolint.site").joinpath("assets/theme.yml").read_text("utf-8")
    with tempfile.TemporaryDirectory() as scratch:
        folder, text = Path(scratch), source(functions)
        (folder / "docs").mkdir()
        (folder / "mkdocs.yml").write_text(theme + HIGHLIGHTED, "utf-8")
        for index in range(count):
            (folder / f"m{index}.py").write_text(text, "utf-8")
            (folder / f"docs/m{index}.md").write_text(f"```python\n{text}```\n", "utf-8")
        commands = (["annolint", "site", "--out=ours", "--jobs=1"], ["mkdocs", "build"])
        times = [[cpu_seconds(command, folder) for command in commands] for _ in range(rounds)]
    ours, plain = map(statistics.median, zip(*times, strict=True))
    lines = text.count("\n")
    print(f"| {count} × {lines:,} lines | {ours:.1f} s | {plain:.1f} s | {ours / plain:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    print("| Files | `annolint site` | Highlighted code only | Ratio |\n|---|--:|--:|--:|")
    for count, functions in [(1, FUNCTIONS_IN_3000_LINES), (50, 5), (200, 5), (800, 5)]:
        compare(count, functions, rounds)


if __name__ == "__main__":
    main()
