"""Needs only torch and pytest, as the CUDA tests load it too."""

import json
import os
import random
from pathlib import Path

import pytest

from model_src.__main__ import main

os.environ["HF_HUB_OFFLINE"] = "1"

RECIPE = """
model: {name: deepseek-v3, preset: tiny, config: {num_hidden_layers: 2}}
tokenizer: {vocab_size: 300}
pretrain: &stage
  data: {path: texts.jsonl}
  steps: 6
  sequence_length: 24
  batch_size: 5
  micro_batch_size: 2
  learning_rate: 3e-3
  held_out_rows: 7
  eval_every: 2
  save_every: 3
sft:
  <<: *stage
  data: {path: chats.jsonl}
  sequence_length: 48
"""
WORDS = ["red", "green", "blue", "cat", "dog", "runs", "sleeps", "词元", "缓存"]


def write_project(folder):
    draw = random.Random(0)

    def sentence(most):
        return " ".join(draw.choices(WORDS, k=draw.randint(1, most)))

    texts = [{"text": sentence(20)} for _ in range(200)]
    turns = [[("user", sentence(3)), ("assistant", sentence(25))] for _ in range(80)]
    chats = [{"messages": [{"role": r, "content": c} for r, c in turn]} for turn in turns]
    for name, records in (("texts.jsonl", texts), ("chats.jsonl", chats)):
        (folder / name).write_text("\n".join(map(json.dumps, records)))
    (folder / "recipe.yaml").write_text(RECIPE)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """The working folder, with recipe.yaml, texts.jsonl and chats.jsonl."""
    write_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A project with the finished runs `base` and `tuned`. Copy what you change."""
    folder = tmp_path_factory.mktemp("trained")
    write_project(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main(["pretrain", "recipe.yaml", "--cpu", "--out", "base"]) == 0
        assert main(["sft", "recipe.yaml", "--cpu", "--from", "base", "--out", "tuned"]) == 0
    return folder


@pytest.fixture
def cli(capsys):
    """Run a command line in this process; return its exit code, stdout and stderr."""

    def run(line, *more):
        words = [*line.split(), *map(str, more)]
        capsys.readouterr()
        code = main([*words, *(["--cpu"] if words[0] in ("pretrain", "sft") else [])])
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def environment():
    """For a child process that runs this checkout."""
    return os.environ | {"PYTHONPATH": str(Path(__file__).parents[2]), "OMP_NUM_THREADS": "1"}
