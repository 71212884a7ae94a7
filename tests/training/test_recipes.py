"""Recipe files."""

import contextlib
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from model_src.errors import ModelError
from model_src.registry import find_model
from model_src.training import recipe
from model_src.training.preparation import model_config
from model_src.training.recipe import load_recipe


def test_nanowhale():
    loaded = load_recipe("nanowhale")
    with torch.device("meta"):
        model = find_model(loaded.model.name).build(model_config(loaded.model, 128_815))
    assert sum(parameter.numel() for parameter in model.parameters()) == 110_369_589
    stage = loaded.pretrain
    assert stage.steps * stage.batch_size * stage.sequence_length == 327_680_000
    assert (stage.learning_rate, loaded.sft.learning_rate) == (6e-4, 2e-5)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_saved_on_windows(tmp_path, encoding):
    text = (recipe.BUNDLED / "nanowhale.yaml").read_text(encoding="utf-8")
    (tmp_path / "r.yaml").write_text(text, encoding=encoding, newline="\r\n")
    assert load_recipe(str(tmp_path / "r.yaml")) == load_recipe("nanowhale")


def test_a_change_does_not_leak_through_a_yaml_anchor(tmp_path):
    (tmp_path / "r.yaml").write_text("pretrain: &a {steps: 1, data: {path: x}}\nsft: *a")
    loaded = load_recipe(str(tmp_path / "r.yaml"), [("sft.steps", 9)])
    assert (loaded.pretrain.steps, loaded.sft.steps) == (1, 9)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"pretrain: {lerning_rate: 1}", "pretrain: unknown key `lerning_rate`; did you mean `lea"),
        (b"pretrain: {lr: 6e-4}", "did you mean `learning_rate`"),
        (b"pretrain: {optimizer: sgd}", "choose from data, steps"),
        (b"sft: {steps: 1, data: {path: x}, warmup: 100}", "fraction of the steps; got 100"),
        ("sft:\n  steps：3\n  clip: 1".encode(), "line 2 has a full-width colon"),
        (b"pretrain: {steps: 1}", "pretrain.data: Field required"),
        (b"pretrain: {steps: true, data: {path: x}}", "pretrain.steps: .* valid integer"),
        (b"sft: {steps: 1, data: {path: x}, clip: .nan}", "sft.clip"),
        (b"seed: 1\nseed: 2", "line 2 repeats a key"),
        (b"format: 2", "format"),
        (b"tokenizer: {marks: {user: <|end|>}}", "must differ"),
        (b"seed: !!python/object/apply:os.getpid []", "not valid YAML"),
        (b"seed: 2027-13-45", "not valid YAML"),
        (b"pretrain:\n\tsteps: 1", "not valid YAML"),
        (b"[" * 2000, "not valid YAML"),
        ("# 中文\nseed: 1".encode("gbk"), "not UTF-8"),
        ("seed：1".encode(), "expected `key: value` lines"),
        (b"", "expected `key: value` lines"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_recipe_gets_one_line(tmp_path, content, message):
    (tmp_path / "r.yaml").write_bytes(content)
    with pytest.raises(ModelError, match=message) as caught:
        load_recipe(str(tmp_path / "r.yaml"))
    assert "\n" not in str(caught.value)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.lists(st.sampled_from(["pretrain", "data", "path", "steps", "model", ""]), min_size=1),
    st.text("[]{}:,-.e1&*!? a", max_size=8),
)
def test_any_change_gives_a_recipe_or_a_message(keys, text):
    with contextlib.suppress(ModelError):
        loaded = load_recipe("tiny", [(".".join(keys), recipe.parse_yaml(text))])
        assert recipe.Recipe.model_validate(loaded.model_dump()) == loaded


def test_the_manual_names_every_key():
    manual = (Path(__file__).parents[2] / "docs/training.md").read_text(encoding="utf-8")
    keys = {key for section in recipe.Section.__subclasses__() for key in section.model_fields}
    assert [key for key in keys if f"{key}`" not in manual] == []
