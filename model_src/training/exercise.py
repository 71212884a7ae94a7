"""`python -m model_src.training.exercise`: the run on which `annolint verify` proves the notes."""

import json
import tempfile
from pathlib import Path

from model_src.training.chat import Conversation, Sampling
from model_src.training.checkpoints import find_checkpoint, load_checkpoint
from model_src.training.evaluation import smoke_check
from model_src.training.loop import train
from model_src.training.preparation import Job
from model_src.training.recipe import load_recipe


def exercise(folder: Path) -> None:
    answers = [f"{number} squared is {number**2}." for number in range(40)]
    records = [
        {"text": answer, "messages": [{"role": "assistant", "content": answer}]}
        for answer in answers
    ]
    data = folder / "data.jsonl"
    data.write_text("\n".join(map(json.dumps, records)), encoding="utf-8")
    stage = {"data": {"path": str(data)}, "steps": 2, "batch_size": 8, "micro_batch_size": 5}
    changes = {
        "model": {"name": "transformer", "preset": "tiny-decoder"},
        "tokenizer.vocab_size": 271,
        "pretrain": stage | {"sequence_length": 23},
        "sft": stage | {"sequence_length": 29, "precision": "bf16"},
    }
    recipe = load_recipe("tiny", changes.items())
    train(Job(recipe, "pretrain", folder / "base"))
    train(Job(recipe, "sft", folder / "chat", folder / "base"))
    snapshot = load_checkpoint(find_checkpoint(folder / "chat"))
    smoke_check(snapshot)
    list(Conversation(snapshot, Sampling(max_new_tokens=3)).reply("7?"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        exercise(Path(scratch))
