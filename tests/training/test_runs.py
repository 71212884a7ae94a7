"""Checkpoints, resuming, and what `--out` may touch."""

import csv
import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from filelock import FileLock

from model_src.training import storage
from model_src.training.checkpoints import list_checkpoints

PRETRAIN = "pretrain recipe.yaml --out"


def contents(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder): path.read_bytes() for path in files if path.suffix != ".lock"}


@pytest.fixture
def run(project, trained):
    """A finished run to play with."""
    return shutil.copytree(trained / "base", project / "run")


def test_a_run_leaves_a_plot_a_table_and_no_pickle(trained):
    base = trained / "base"
    assert (base / "loss.png").read_bytes().startswith(b"\x89PNG")
    table = list(csv.DictReader((base / "metrics.csv").read_text().splitlines()))
    assert [row["step"] for row in table if row["held_out_loss"]] == ["0", "2", "4", "6"]
    assert {path.suffix for path in (base / "step-000006").iterdir()} == {".json", ".safetensors"}
    assert json.loads((base / "step-000006/manifest.json").read_text())["format"] == 1


def test_a_killed_run_resumes_to_the_same_weights_and_losses(project, cli, environment):
    # Dropout is on, so the random state has to come back too.
    changes = ["model={name: transformer, preset: tiny-decoder}", "pretrain.steps=80"]
    options = [f"--set={change}" for change in (*changes, "pretrain.save_every=20")]
    command = [sys.executable, "-m", "model_src", *PRETRAIN.split(), "killed", "--cpu", *options]
    with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as child:
        while not list_checkpoints(project / "killed") and child.poll() is None:
            time.sleep(0.005)
        child.kill()
    assert child.returncode != 0
    assert list_checkpoints(project / "killed")[-1].name < "step-000080"
    assert cli(PRETRAIN, "whole", *options)[0] == 0
    (project / "texts.jsonl").unlink()
    code, out, _ = cli(PRETRAIN, "killed", "--resume", *options)
    assert (code, "resuming from" in out) == (0, True)
    assert contents("killed") == contents("whole")
    assert [path.name for path in list_checkpoints(project / "whole")] == [
        "step-000060",
        "step-000080",
    ]


def test_a_run_stopped_inside_a_write_leaves_no_checkpoint(run, trained, cli, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    shutil.rmtree(run / "step-000006")
    with monkeypatch.context() as patch:
        patch.setattr(storage, "_flush", interrupt)
        code, out, _ = cli(PRETRAIN, run, "--resume")
    assert (code, f"--resume to go on from {run / 'step-000003'}" in out) == (130, True)
    assert [path.name for path in list_checkpoints(run)] == ["step-000003"]
    assert cli(PRETRAIN, run, "--resume")[0] == 0
    assert contents(run) == contents(trained / "base")


def test_fine_tuning_resumes_too(project, trained, cli):
    shutil.copytree(trained / "tuned", "tuned", ignore=shutil.ignore_patterns("step-000006"))
    assert cli("sft recipe.yaml --from base --out tuned --resume")[0] == 0
    assert contents("tuned") == contents(trained / "tuned")


def test_deleted_tokens_are_rebuilt_but_only_from_the_same_data(run, project, trained, cli):
    shutil.rmtree(run / "step-000006")
    shutil.rmtree(run / "tokens")
    (project / "texts.jsonl").write_text(
        (trained / "texts.jsonl").read_text().replace("cat", "cow")
    )
    assert "trained on other data" in cli(PRETRAIN, run, "--resume")[2]
    assert "no perplexity" in cli("eval", run)[1]
    shutil.rmtree(run / "tokens")
    shutil.copy(trained / "texts.jsonl", project)
    assert cli(PRETRAIN, run, "--resume")[0] == 0
    assert contents(run) == contents(trained / "base")


def flip(content):
    return content[:-5] + bytes([content[-5] ^ 1]) + content[-4:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("model.safetensors", flip, "model.safetensors does not match its checksum"),
        ("optimizer.safetensors", lambda content: content[:99], "optimizer.safetensors does not"),
        ("tokenizer.json", None, "tokenizer.json is missing"),
        ("progress.json", lambda _: b"{}", "progress.json does not match"),
        ("manifest.json", None, "there is no manifest.json"),
        ("manifest.json", lambda content: content[:9], "manifest.json is not JSON"),
        ("manifest.json", lambda _: b'{"format": 2}', "needs a newer annolint"),
    ],
)
def test_a_damaged_checkpoint_is_named_and_kept(run, cli, name, damage, message):
    file = run / "step-000006" / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    before = contents(run)
    code, _, err = cli(PRETRAIN, run, "--resume")
    assert (code, message in err, "resume from step-000003" in err) == (2, True, True)
    assert contents(run) == before
    assert cli("chat --prompt hi", run)[0] == (0 if name.startswith("optimizer") else 2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (f"{PRETRAIN} run", "holds an earlier run"),
        (f"{PRETRAIN} run --resume --set pretrain.steps=9", "pretrain.steps was 6 and is now 9"),
        (f"{PRETRAIN} run --resume --set model.config.mscale=2", "model.config was"),
        (f"{PRETRAIN} run --resume --data chats.jsonl", "data.path was"),
        ("sft recipe.yaml --from run --out run --resume", "stage was 'pretrain'"),
        (f"{PRETRAIN} .", "is not empty and holds no run"),
        (f"{PRETRAIN} . --resume", "is not empty and holds no run"),
        (f"{PRETRAIN} run/step-000006", "is not empty and holds no run"),
        (f"{PRETRAIN} recipe.yaml", "is not a folder"),
        (f"{PRETRAIN} recipe.yaml/below", "recipe.yaml"),
        ("demo --out run", "is not an empty folder"),
    ],
)
def test_out_is_left_as_it_was(run, project, cli, line, message):
    before = contents(project)
    code, _, err = cli(line)
    assert (code, message in err) == (2, True), err
    assert contents(project) == before


def test_damaged_tokens_get_a_remedy(run, cli):
    (run / "tokens/rows.bin").write_bytes(b"x")
    assert "Move it away to rebuild it" in cli(PRETRAIN, run, "--resume")[2]


def test_resuming_nothing_says_so(project, cli):
    assert "starting from step 0" in cli(PRETRAIN, "run", "--resume", "--set=pretrain.steps=1")[1]


def test_running_out_of_cpu_memory_gets_a_message(project, cli, monkeypatch):
    monkeypatch.setattr("model_src.training.step.collate", lambda *_: torch.empty(2**60))
    assert "lower micro_batch_size" in cli(PRETRAIN, "run")[2]


def test_rows_beyond_the_learned_positions_are_refused_before_any_step(project, cli):
    model = "--set=model={name: transformer, preset: tiny-decoder, config: {max_positions: 24}}"
    assert cli(PRETRAIN, "run", model, "--set=pretrain.steps=1")[0] == 0
    code, out, err = cli("sft recipe.yaml --from run --out tuned")
    assert (code, out, "sequence_length 48 exceeds" in err) == (2, "", True)


def test_two_runs_cannot_share_a_folder(run, cli):
    with FileLock(run / ".run.lock"):
        assert "another process is training" in cli(PRETRAIN, run, "--resume")[2]


def test_pruning_spares_what_the_user_added(run, cli):
    shutil.rmtree(run / "step-000006")
    shutil.copytree(run / "step-000003", run / "step-000003-best")
    (run / "step-000003/notes.txt").write_text("keep")
    changes = ["save_every=1", "keep_checkpoints=1", "micro_batch_size=5"]
    assert cli(PRETRAIN, run, "--resume", *(f"--set=pretrain.{each}" for each in changes))[0] == 0
    names = sorted(path.name for path in run.glob("step-*"))
    assert names == ["step-000003", "step-000003-best", "step-000006"]


def test_a_run_that_failed_before_saving_starts_afresh(project, trained, cli):
    assert "is missing" in cli(PRETRAIN, "run", "--set=pretrain.data.column=body")[2]
    too_long = "--set=model={name: transformer, preset: tiny-decoder, config: {max_positions: 9}}"
    assert "9 learned positions" in cli(PRETRAIN, "run", too_long, "--set=seed=4")[2]
    assert cli(PRETRAIN, "run")[0] == 0
    assert contents("run") == contents(trained / "base")
