"""Real model files from transformers, with generated notes on a share of their statements."""

from __future__ import annotations

import random
from importlib.util import find_spec
from pathlib import Path

from annolint.edits import apply_edits
from annolint.placement import NoteWriter
from annolint.source.document import Statement
from annolint.source.reader import read_document

SHAPES = ["(B, S, D)", "(B, H, S, D//H)", "(B*S, D)", "(B, H, S, S)", "(B, S)"]
REASONS = [
    "先转成单精度再求和，否则半精度会溢出",
    "只算一次，解码时每一步都能复用",
    "合并成一次矩阵乘法，比逐个计算更快",
]


def model_files() -> list[Path]:
    spec = find_spec("transformers")
    assert spec and spec.origin, "the benchmarks need the `dev` extra"
    return sorted(Path(spec.origin).parent.glob("models/*/modeling_*.py"))


def sample_files(sources: list[Path], offset: int = 0) -> list[Path]:
    """Every 25th, as many as fit into 20,000 lines before they get their notes."""
    sample, room = [], 20_000
    for source in sources[offset::25]:
        if (lines := source.read_bytes().count(b"\n")) <= room:
            sample.append(source)
            room -= lines
    return sample


def typical_file(sources: list[Path]) -> Path:
    """The one nearest to 700 lines once it has its notes."""
    return min(sources, key=lambda path: abs(path.read_bytes().count(b"\n") - 600))


def _note(statement: Statement, chance: random.Random) -> str:
    name = min(statement.syntax.assigns, default=None) if statement.kind == "assign" else None
    line, draw = statement.line, chance.random()
    if statement.kind == "class" or (statement.scope.name == "__init__" and draw < 0.6):
        return f"# 【结构层】 第 {line} 号部件：把隐藏状态投影成查询向量，供后面的注意力使用"
    if name and draw < 0.6:
        return f"# 【数据流层】 {name}.shape={chance.choice(SHAPES)} | dtype=torch.float32"
    if name and draw < 0.8:
        return f"# 【算法层】 y=1/√d，y对应{name}，d对应{name}，d={line**2} → y≈{1 / line:.5f}"
    return f"# 【工程层】 {chance.choice(REASONS)}（第 {line} 处）"


def annotated(source: Path, share: float = 0.35, copies: int = 1) -> bytes:
    """`copies` notes under each chosen statement."""
    document = read_document(source.read_bytes(), source.name)
    chance, writer = random.Random(source.name), NoteWriter(document)
    edits = [
        writer.below(statement, [_note(statement, chance) for _ in range(copies)])
        for statement in document.statements
        if statement.counts_for_density and (statement.kind == "class" or chance.random() < share)
    ]
    return apply_edits(document, edits).data


def write_corpus(
    folder: Path, sources: list[Path], share: float = 0.35, copies: int = 1
) -> list[Path]:
    folder.mkdir()
    (folder / "annolint.toml").write_text('placement = "below"\n')
    for source in sources:
        (folder / source.name).write_bytes(annotated(source, share, copies))
    return [folder / source.name for source in sources]
