"""The many ways to write a true note pass, and a stale name is found in each of them."""

from pathlib import Path

import pytest

import annolint

FIXTURES = Path(__file__).parents[1] / "fixtures" / "wording"


def findings(note, statement="q = h * 2"):
    note = note if note[0] == "【" else f"【数据流层】 {note}"
    source = f"def f(h):\n    {statement}\n    # {note}\n    out = h\n    return out\n"
    return annolint.check_source(source, path="m.py")


def codes(*arguments):
    return [finding.code for finding in findings(*arguments)]


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*.txt")), ids=lambda path: path.stem)
def test_a_model_with_true_notes_passes(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = annolint.check_source(path.read_text("utf-8"), path="m.py")
    assert [(f.code, f.line) for f in found if f.code not in ("AL104", "AL201")] == []


@pytest.mark.parametrize(
    "note",
    [
        *(
            f"q: (B, D)，{dtype}"
            for dtype in ("fp16/bf16", "autocast 下为 bf16", "与输入同类型", "随 h")
        ),
        *(
            f"q: (B, D) | dtype={dtype}"
            for dtype in ("torch.qint8", "nf4", "torch.get_default_dtype()")
        ),
        "q: (B, D)\n    # 【数据流层】 q.dtype=float32",
        "转为 float32 再求和",
        *(f"{label}: (B, D)，float32" for label in ("Q", "h_t", "A", "权重 W", "query")),
        "in: (B, D), out: (B, D), float32",
        "q.shape=(B, D) | dtype=h.dtype",
        "【算法层】 S=2h，q 对应 S",
        "【算法层】 q=h/n，n=seq_len",
    ],
)
def test_true_notes(note):
    assert codes(note) == []


@pytest.mark.parametrize(
    "note",
    [
        *(f"【算法层】 θ=2h，θ{link}rope_freqs" for link in (" 即 ", " 为 ", "=", ": ", "→")),
        "【算法层】 θ=2h, where θ is rope_freqs",
        "【算法层】 θ=2h，rope_freqs 对应 θ",
        "q.shape=(B, D) | dtype=x.dtype",
        "训练时 x.shape=(B, D)，float32",
        "x: (B, D)，float32",
        "x_t: (B, D)，float32",
        "Q.shape=(B, D)，float32",
    ],
)
def test_unknown_names(note):
    assert codes(note) == ["AL402"]


def test_a_label_passes_on_a_return_with_no_variable():
    assert codes("logits: (N, C)，float32", "return head(h)") == []
    assert codes("logits: (N, C)，float32", "return h") == ["AL402"]
    assert codes("logits.shape=(N, C)，float32", "return head(h)") == ["AL402"]


def test_requires_grad_is_no_dtype():
    assert codes("q.shape=(B, D) | requires_grad=True") == ["AL105"]


@pytest.mark.parametrize("prefix", ["", "torch."])
def test_a_misspelt_dtype_gets_a_suggestion(prefix):
    (found,) = findings(f"q.shape=(B, D) | dtype={prefix}flaot32")
    assert (found.code, found.help.en) == ("AL105", f"Did you mean `{prefix}float32`?")
