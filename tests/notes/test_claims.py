import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from annolint.notes.claims import is_variadic, is_wildcard, parse_claims
from annolint.notes.tags import Layer

FIXTURES = Path(__file__).parents[1] / "fixtures" / "notes"


def labelled_comments():
    for section in (FIXTURES / "claims.txt").read_text("utf-8").split("\n== ")[1:]:
        name, *lines = section.strip().split("\n")
        for line in lines:
            text, expected = line.replace("⏎", "\n").split(" ⊢")
            yield text, None if name == "plain" else Layer(name), expected.strip()


def describe(claim):
    def shape(one):
        return f"{one.name or ''}({','.join(one.dims)})"

    steps = [*claim.steps, [claim.shape]] if claim.shape else []
    parts = [
        claim.target and f"{claim.target}:",
        " > ".join(" @ ".join(map(shape, step)) for step in steps) or None,
        claim.dtype,
        claim.device,
        claim.requires_grad,
    ]
    return " ".join(str(part) for part in parts if part is not None)


@pytest.mark.parametrize(("text", "layer", "expected"), list(labelled_comments()))
def test_labelled_comment(text, layer, expected):
    assert " ; ".join(map(describe, parse_claims(text, layer))) == expected


@pytest.mark.parametrize("line", (FIXTURES / "notations.jsonl").read_text("utf-8").splitlines())
def test_notation(line):
    case = json.loads(line)
    comment = case["code"].split("# ", 1)[1].split("\n")[0]
    text = comment.removeprefix(Layer.DATAFLOW.tag).strip()
    claims = parse_claims(text, Layer.DATAFLOW if text != comment else None)
    found = [{"target": c.target, "dims": list(c.shape.dims), "dtype": c.dtype} for c in claims]
    assert found == case["expect"]


def test_spans_point_at_the_text_as_written():
    text = "多头拆分：q.shape=（B， H * D） | dtype=torch.half，随后转置"
    (claim,) = parse_claims(text, Layer.DATAFLOW)

    def at(span):
        return text[span.start : span.end]

    assert at(claim.span) == "q.shape=（B， H * D） | dtype=torch.half"
    assert at(claim.target_span) == "q"
    assert at(claim.shape.span) == "（B， H * D）"
    assert [at(span) for span in claim.shape.dim_spans] == ["B", "H * D"]
    assert at(claim.dtype_span) == "torch.half"


def test_wildcards():
    dims = ["...", "…", "*", "*batch", "?", "_", "-1", "B", "1", "B*S"]
    assert [dim for dim in dims if is_variadic(dim)] == dims[:4]
    assert [dim for dim in dims if is_wildcard(dim)] == dims[:7]


AXES = st.sampled_from(
    ["B", "S", "1", "64", "n_heads", "H*D", "d//2", "2D", "n*(k+4)", "帧数", "..."]
)


@settings(derandomize=True, deadline=None)
@given(
    st.sampled_from(["q", "self.weight", "out[0]", "hidden_states"]),
    st.lists(AXES, max_size=6),
    st.sampled_from([", ", ",", "，"]),
    st.sampled_from(["()", "[]", "（）"]),
)
def test_a_written_claim_reads_back(target, dims, comma, brackets):
    text = f"{target}.shape={brackets[0]}{comma.join(dims)}{brackets[1]} | dtype=bf16"
    (claim,) = parse_claims(text, Layer.DATAFLOW)
    assert (claim.target, list(claim.shape.dims), claim.dtype) == (target, dims, "bfloat16")


PIECES = [
    *"()[],，:=|@*×x \n`.的为",
    "B",
    "T",
    "q",
    "3",
    "->",
    ".shape",
    "dtype",
    "int64",
    "(B, T)",
]


@settings(derandomize=True, deadline=None, max_examples=600)
@given(st.lists(st.sampled_from(PIECES)).map("".join) | st.text(), st.sampled_from([None, *Layer]))
def test_any_text_gives_sound_spans(text, layer):
    for claim in parse_claims(text, layer):
        assert 0 <= claim.span.start < claim.span.end <= len(text)
        if claim.target:
            assert text[slice(*claim.target_span)] == claim.target
        for shape in filter(None, [claim.shape, *claim.inputs]):
            assert len(shape.dims) == len(shape.dim_spans)
            assert all(shape.span.start <= a < b <= shape.span.end for a, b in shape.dim_spans)
