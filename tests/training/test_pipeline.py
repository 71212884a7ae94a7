"""The commands, as a user runs them."""

import io
import math
import re
import shutil
import subprocess
import sys

import pytest
import torch
from torch.nn import functional as F

from annolint.glossary import load_glossary
from model_src.errors import ModelError
from model_src.training import evaluation
from model_src.training.chat import Conversation, Sampling
from model_src.training.checkpoints import find_checkpoint, load_checkpoint
from model_src.training.exercise import exercise

PRETRAIN = "pretrain recipe.yaml --out run"
HUGE = "--set model.config.intermediate_size=2000000000"


@pytest.fixture
def tuned(trained):
    return load_checkpoint(find_checkpoint(trained / "tuned"))


def test_the_demo_learns_and_answers(project, cli):
    (project / "runs/demo").mkdir(parents=True)
    code, out, _ = cli("demo")
    assert code == 0
    losses = re.findall(r"held-out loss (\S+) -> (\S+)", out)
    assert [float(after) < float(before) - 2 for before, after in losses] == [True, True]
    answer = next(term.definition for term in load_glossary().terms if term.en == "KV cache")
    assert answer in out.split("model_src chat")[1]
    assert "is no assistant" in out
    assert (project / "runs/demo-2/sft/loss.png").is_file()


def test_the_run_for_verify(tmp_path):
    exercise(tmp_path)
    assert find_checkpoint(tmp_path / "chat").name == "step-000002"


@pytest.mark.parametrize("name", ["base", "tuned"])
def test_eval_repeats_the_held_out_loss(trained, cli, name):
    code, out, _ = cli("eval --device cpu", trained / name)
    loss = load_checkpoint(find_checkpoint(trained / name)).progress.history[-1].held_out_loss
    assert (code, out.count("\n> "), "smoke check passed" in out) == (0, 3, True)
    assert float(re.search(r"perplexity (\S+),", out)[1]) == pytest.approx(math.exp(loss), abs=0.01)


def test_eval_on_conversations_scores_the_answers_alone(project, trained, tuned, cli):
    turns = '[{"role": "user", "content": "red cat"}, {"role": "assistant", "content": "dog"}]'
    (project / "one.jsonl").write_text(f'{{"messages": {turns}}}')
    (question, answer), marks = tuned.codec.encode(["red cat", "dog"]), tuned.codec.ids
    answer.append(marks["end"])
    ids = torch.tensor([marks["user"], *question, marks["end"], marks["assistant"], *answer])
    logits = tuned.model(ids[None]).logits[0, -len(answer) - 1 : -1]
    out = cli("eval --device cpu --data one.jsonl --prompt cat", trained / "tuned")[1]
    loss = float(re.search(r"loss (\S+),", out)[1])
    assert loss == pytest.approx(F.cross_entropy(logits, torch.tensor(answer)).item(), abs=1e-4)


def test_a_checkpoint_works_away_from_its_run(project, trained, cli):
    skipped = shutil.ignore_patterns("optimizer.*")
    shutil.copytree(trained / "base/step-000006", "shared", ignore=skipped)
    assert "give --data" in cli("eval shared")[1]
    assert "in 3 rows of texts.jsonl" in cli("eval shared --data texts.jsonl --rows 3")[1]
    assert cli("forward deepseek-v3 --checkpoint shared")[0] == 0
    assert cli(PRETRAIN, "--from", "shared", "--set=pretrain.steps=1")[0] == 0


def test_the_smoke_check_catches_a_broken_model(tuned):
    def peek(_, inputs, out):
        return out + out.flip(1)

    tuned.model.embed_tokens.register_forward_hook(peek)
    with pytest.raises(ModelError, match="disagrees"):
        evaluation.smoke_check(tuned)
    tuned.model.norm.weight.data[0] = math.nan
    with pytest.raises(ModelError, match="not finite"):
        evaluation.smoke_check(tuned)


def test_chat_sampling(trained, cli):
    def reply(options):
        return cli(f"chat --prompt cat {options}", trained / "tuned")[1]

    assert reply("--seed 1") == reply("--seed 1") != reply("--seed 2")
    assert reply("--temperature 0") == reply("--top-p 1e-6 --seed 3")
    assert reply("--temperature 0") == reply("--temperature 1e-50")
    assert "not been fine-tuned" in cli("chat --prompt cat", trained / "base")[2]


def test_chat_reads_stdin_and_forgets_on_request(trained, cli, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.StringIO("\ufeffcat\r\n\n/new\ncat"))
    out = cli("chat --temperature 0", trained / "tuned")[1]
    assert out == 2 * cli("chat --temperature 0 --prompt cat", trained / "tuned")[1]


def test_output_that_the_console_cannot_encode_is_escaped(trained, cli, monkeypatch):
    console = io.TextIOWrapper(io.BytesIO(), encoding="ascii", write_through=True)
    monkeypatch.setattr(sys, "stdout", console)
    assert cli("eval --prompt 词", trained / "tuned")[0] == 0
    assert rb"> \u8bcd" in console.buffer.getvalue()


def test_other_data_is_read_the_recipes_way(project, cli):
    (project / "other.jsonl").write_text(
        (project / "texts.jsonl").read_text().replace('"text"', '"body"')
    )
    recipe = (project / "recipe.yaml").read_text()
    old = "path: owner/corpus, name: part, split: test, max_rows: 1, column: body"
    (project / "recipe.yaml").write_text(recipe.replace("path: texts.jsonl", old))
    assert cli(PRETRAIN, "--data=other.jsonl", "--set=pretrain.steps=1")[0] == 0


def test_replies_stream_and_old_turns_make_room(tuned):
    prompts = []
    tuned.model.register_forward_pre_hook(lambda _, inputs: prompts.append(inputs[0][0].tolist()))
    (token,) = tuned.codec.encode(["a"])[0]
    tuned.model.lm_head.register_forward_hook(
        lambda *call: call[2].index_fill(2, torch.tensor(token), 99)
    )
    conversation = Conversation(tuned, Sampling(max_new_tokens=4), system="be red")
    assert (next(conversation.reply("cat")), len(prompts)) == ("a", 1)
    for _ in range(8):
        assert "".join(conversation.reply("cat")) == "aaaa"
    assert 1 < len(conversation.turns) // 2 < 8
    assert max(map(len, prompts)) <= 48 - 4
    assert {ids[0] for ids in prompts if len(ids) > 1} == {tuned.codec.ids["system"]}


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pretrain nothing --out run", "the bundled ones are nanowhale, tiny"),
        (f"{PRETRAIN} --set pretrain.step=3", "unknown key `step`; did you mean `steps`?"),
        (f"{PRETRAIN} --set pretrain.steps", "KEY=VALUE"),
        (f"{PRETRAIN} --set pretrain=null", "no `pretrain` section"),
        (f"{PRETRAIN} --set model=null", "no `model` section"),
        (f"{PRETRAIN} --set model.name=gpt", "unknown model"),
        (f"{PRETRAIN} --set model.config.width=3", "model.config: `width`; choose from vocab"),
        (f"{PRETRAIN} --set model.config.hiden_size=3", "did you mean `hidden_size`?"),
        (f"{PRETRAIN} --set model.config.hidden_size=2000000000 {HUGE}", "cannot be built"),
        ("forward deepseek-v3 --checkpoint @", "such as @/step-000006"),
        (f"{PRETRAIN} --set model.config.vocab_size=97", "below the tokenizer's"),
        (f"{PRETRAIN} --set model.config={{}} --set model.preset=671b", "too many"),
        (f"{PRETRAIN} --set model.config={{}} --set model.name=transformer", "has an encoder"),
        (f"{PRETRAIN} --set tokenizer.name=none.json", "no tokenizer file"),
        (f"{PRETRAIN} --set tokenizer.name=recipe.yaml", "cannot load the tokenizer"),
        (f"{PRETRAIN} --data empty.jsonl", "empty.jsonl is empty"),
        (f"{PRETRAIN} --data blank.txt", "blank.txt is empty"),
        (f"{PRETRAIN} --data word.txt", "too small"),
        (f"{PRETRAIN} --data data/none.txt", "there is no file"),
        ("sft recipe.yaml --out run --from none", "there is no folder none"),
        ("sft recipe.yaml --out run --from .", "holds no checkpoint"),
        ("sft recipe.yaml --out run --from @ --data texts.jsonl", "`messages` of record 1"),
        ("sft recipe.yaml --out run --from @ --set sft.sequence_length=3", "80 conversations"),
        ("eval @ --data blank.txt", "is empty"),
        ("chat @ --top-p 0", "--top-p"),
        ("chat @ --temperature nan", "--temperature"),
        ("chat @ --prompt \udcd6\udcd0", "not valid UTF-8"),
        (f"chat @ --prompt {'z' * 99}", "the context holds 24"),
    ],
    ids=lambda text: ascii(text[-30:]),
)
def test_bad_input_gets_a_message(project, trained, cli, line, message):
    for name, content in (("empty.jsonl", ""), ("blank.txt", "\n \n"), ("word.txt", "cat")):
        (project / name).write_text(content)
    (project / "@").symlink_to(trained / "base")
    code, _, err = cli(line)
    assert (code, message in err) == (2, True), err


def test_without_the_train_extra(environment):
    script = """
import sys
sys.modules.update(dict.fromkeys("accelerate datasets matplotlib pydantic tokenizers yaml".split()))
from model_src.__main__ import main
assert main(["params", "transformer"]) == main(["forward", "transformer"]) == 0
assert {main([name]) for name in ("pretrain", "sft", "eval", "chat", "demo")} == {2}
"""
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert result.stderr.count("pip install '.[train]'") == 5
