"""`python -m model_src` and model folders."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from model_src.__main__ import main
from model_src.checkpoint import load_model, save_model
from model_src.registry import find_model


def run(capsys, *argv):
    try:
        code = main([str(argument) for argument in argv])
    except SystemExit as stop:
        code = stop.code
    return code, *capsys.readouterr()


def test_params_at_full_size(capsys):
    code, out, _ = run(capsys, "params", "deepseek-v3", "--preset", "671b")
    assert code == 0
    assert "671,026,404,352 parameters" in out
    assert "37,552,282,624" in out
    parts = [line.split()[-2] for line in out.splitlines() if line.endswith("%")]
    assert sum(int(part.replace(",", "")) for part in parts) == 671_026_404_352


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("forward deepseek-v3", "(2, 37, 97)\ndtype torch.float32, device cpu"),
        ("forward deepseek-v3 --dtype bfloat16 --length 5", "(2, 5, 97)\ndtype torch.bfloat16"),
        ("forward deepseek-v3 --preset 671b", "(2, 37, 129280)\ndtype torch.float32, device meta"),
        ("exercise deepseek-v3", "every code path ran"),
        ("params deepseek-v4 --preset nanowhale", "110,369,589 parameters"),
        ("params deepseek-v4 --preset flash", "284,332,230,231 parameters"),
        ("params deepseek-v4 --preset flash", "13,799,622,231"),
        ("forward deepseek-v4 --preset flash", "(2, 37, 129280)\ndtype torch.float32, device meta"),
        ("forward deepseek-v4 --dtype float16", "(2, 37, 97)\ndtype torch.float16"),
        ("exercise deepseek-v4", "every code path ran"),
        ("params transformer --preset base", "63,084,544 parameters"),
        ("forward transformer", "(2, 37, 97)"),
        ("forward transformer --preset base --device meta", "(2, 37, 37000)"),
        ("forward transformer --preset gpt2 --device meta", "(2, 37, 50257)"),
        ("exercise transformer", "every code path ran"),
    ],
)
def test_commands(capsys, line, expected):
    code, out, _ = run(capsys, *line.split())
    assert code == 0
    assert expected in out


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("", "COMMAND"),
        ("params gpt", "invalid choice"),
        ("params deepseek-v3 --preset 7b", "choose from tiny, 671b"),
        ("forward deepseek-v3 --device cuda:99", "no device 'cuda:99'"),
        ("forward deepseek-v3 --device abacus", "no device 'abacus'"),
        ("forward deepseek-v3 --length 0", "not a positive number"),
        ("forward deepseek-v3 --length 100000000000", "at most"),
        ("forward deepseek-v3 --preset 671b --device cpu", "use --device meta"),
        ("forward deepseek-v3 --checkpoint nowhere", "there is no config.json"),
        ("exercise deepseek-v3 --device meta", "needs real values"),
    ],
)
def test_bad_arguments(capsys, line, message):
    code, out, err = run(capsys, *line.split())
    assert (code, out) == (2, "")
    assert message in err


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize(
    ("name", "saved_as", "changes"),
    [
        ("v3", "deepseek-v3", {}),
        ("v4", "deepseek-v4", {}),
        ("transformer", "transformer", {}),
        ("transformer", "transformer", {"preset": "tiny-decoder"}),
    ],
)
def test_a_saved_model_comes_back_exactly(make, ids, tmp_path, saved_as, changes, dtype):
    model, logits = make(**changes).to(dtype), find_model(saved_as).logits
    save_model(saved_as, model, tmp_path)
    found, loaded = load_model(tmp_path, dtype=dtype)
    assert (found, type(loaded), loaded.config) == (saved_as, type(model), model.config)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    assert torch.equal(logits(loaded, ids), logits(model, ids))
    assert all(parameter.requires_grad for parameter in loaded.parameters())


def resize(content):
    settings = json.loads(content)
    settings["config"]["hidden_size"] = 32
    return json.dumps(settings).encode()


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("config.json", lambda content: content[:-9], "config.json is not JSON"),
        ("config.json", lambda _: b"\xff\x00\x9c", "config.json is not JSON"),
        ("config.json", lambda _: b"[]", "JSON object"),
        ("config.json", lambda _: b'{"format": 2}', '"format": 1'),
        ("config.json", resize, "embed_tokens.weight, is (97, 64) and should be (97, 32)"),
        ("model.safetensors", lambda content: content[:-9], "model.safetensors is damaged"),
        ("model.safetensors", lambda _: b"", "model.safetensors is damaged"),
    ],
)
def test_a_damaged_folder_gets_one_line(capsys, v3, tmp_path, file, damage, message):
    save_model("deepseek-v3", v3(), tmp_path)
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    code, _, err = run(capsys, "forward", "deepseek-v3", "--checkpoint", tmp_path)
    assert (code, err.count("\n")) == (2, 1)
    assert message in err


def test_a_config_saved_with_a_bom_loads(capsys, v3, tmp_path):
    save_model("deepseek-v3", v3(), tmp_path)
    path = tmp_path / "config.json"
    path.write_text(path.read_text(), encoding="utf-8-sig", newline="\r\n")
    assert run(capsys, "forward", "deepseek-v3", "--checkpoint", tmp_path)[0] == 0


def test_without_torch_it_names_the_extra():
    # -S leaves site-packages, and so torch, off the path.
    command = [sys.executable, "-ES", "-m", "model_src", "params", "deepseek-v3"]
    result = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert result.returncode == 2
    assert "torch is not installed. In a clone, run: pip install '.[model]'" in result.stderr
