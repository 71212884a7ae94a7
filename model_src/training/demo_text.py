"""The demo's data: this project's own notes, guides and glossary."""

import json
import random
from pathlib import Path

from annolint.glossary import load_glossary
from annolint.notes.tags import Layer
from annolint.source.reader import read_document

QUESTIONS = ("什么是{}？", "{}是什么？", "请解释{}。", "{}是什么意思？", "介绍一下{}。")


def write_demo_data(folder: Path) -> tuple[Path, Path]:
    """Write texts for pre-training and conversations for fine-tuning; return the two files."""
    # 【结构层】 演示的语料是本项目自己的注释、导读和术语表，随安装包一起提供，所以不需要联网。
    terms = [term for term in load_glossary().terms if term.definition]
    texts = {f"{term.zh}：{term.definition}" for term in terms} | _own_prose()
    # 【工程层】 用集合去重。重复的段落若分落在训练集和验证集两边，验证集量到的就是记忆。
    conversations = [
        [
            {"role": "user", "content": question.format(term.zh)},
            {"role": "assistant", "content": term.definition},
        ]
        for term in terms
        for question in QUESTIONS
    ]
    # 【算法层】 同一个定义配了几种问法，所以这里的验证集只是换了问法，答案都见过。它的损失会很低，并不说明模型懂了。
    return (
        _write(folder / "texts.jsonl", [{"text": text} for text in sorted(texts)]),
        _write(folder / "conversations.jsonl", [{"messages": turns} for turns in conversations]),
    )


def _own_prose() -> set[str]:
    root = Path(__file__).parents[1]
    notes = {
        note.text.replace("\n", "").strip()
        for path in root.rglob("*.py")
        for note in read_document(path.read_bytes(), str(path), "below").tagged_notes
        if note.layer is not Layer.DATAFLOW
    }
    paragraphs = {
        paragraph.replace("\n", "")
        for path in root.glob("*/GUIDE.md")
        for paragraph in path.read_text(encoding="utf-8").split("\n\n")
        if paragraph[:1].isalpha()
    }
    return notes | paragraphs


def _write(path: Path, records: list[dict[str, object]]) -> Path:
    random.Random(0).shuffle(records)
    # 【算法层】 验证集取自数据的末尾，先打乱，它才与训练集是同一类内容。
    lines = [json.dumps(record, ensure_ascii=False) + "\n" for record in records]
    path.write_text("".join(lines), encoding="utf-8")
    return path
