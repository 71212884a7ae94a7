"""What holds for every model that decodes: the cache, causality and padded prompts."""

from itertools import product

import pytest
import torch
from torch.testing import assert_close

from model_src.errors import ModelError
from model_src.layers.generation import generate
from model_src.transformer.modeling import Transformer

TOLERANCE = {"v3": 2e-5, "v4": 2e-5, "transformer": 1e-5}
V3_FORMS = [{"attention_form": form} for form in ("auto", "plain", "absorbed")]
TRANSFORMERS = [
    {"preset": preset, "attention_form": form}
    for preset, form in product(["tiny", "tiny-decoder"], ["plain", "fused"])
]
# The places of padding in each row of the batch.
PADDING = {
    "one-row": [[]],
    "none": [[], []],
    "left": [range(5), []],
    "gaps": [range(4), range(10, 13)],
}


def label(value):
    return "-".join(map(str, value.values())) if isinstance(value, dict) else str(value)


def causal(model):
    if not isinstance(model, Transformer):
        return model
    return model.given(torch.arange(26).view(2, 13), torch.arange(13) < torch.tensor([[9], [13]]))


@pytest.mark.parametrize(
    ("name", "changes", "chunks", "padding"),
    [
        *product(["v3"], V3_FORMS, [1, [30, 1, 6], [2, 35]], ["none", "gaps"]),
        *product(["v4"], [{}], [1, 2, 3, 4, 5, 11, [30, 1, 6], [2, 35]], ["one-row", "none"]),
        *product(["transformer"], TRANSFORMERS, [[20, 1, 15, 1]], ["none", "left"]),
    ],
    ids=label,
)
@torch.no_grad()
def test_cached_decoding_matches_the_full_pass(
    name, make, in_chunks, ids, changes, chunks, padding
):
    ids = ids[: len(PADDING[padding])]
    mask = torch.tensor([[at not in row for at in range(37)] for row in PADDING[padding]])
    given = None if mask.all() else mask
    model = causal(make(**changes))
    default_form = causal(make(**{k: v for k, v in changes.items() if k != "attention_form"}))
    cached, last = in_chunks(model, ids, chunks, given), model(ids, mask, last_only=True).logits
    for whole in (model(ids, given).logits, default_form(ids, given).logits):
        assert_close((cached, last), (whole, whole[:, -1:]), atol=TOLERANCE[name], rtol=0)


@pytest.mark.parametrize(
    ("name", "changes", "cut"),
    [*product(["v3"], V3_FORMS, [20]), *product(["v4"], [{"index_topk": 2}], [19, 20, 21, 22])],
    ids=label,
)
def test_later_tokens_do_not_change_earlier_logits(name, make, ids, changes, cut):
    model, changed = make(**changes), ids.clone()
    changed[:, cut:] = 0
    got, expected = model(changed).logits[:, :cut], model(ids).logits[:, :cut]
    assert_close(got, expected, atol=TOLERANCE[name], rtol=0)


@pytest.mark.parametrize("name", ["v3", "v4"])
def test_left_padded_generation_matches_each_prompt_alone(make, ids):
    model, mask = make(), torch.ones_like(ids)
    mask[0, :9] = 0
    batch = generate(model, ids, mask, max_new_tokens=9, temperature=0)
    assert torch.equal(batch[:1, 9:], generate(model, ids[:1, 9:], max_new_tokens=9, temperature=0))


@pytest.mark.parametrize("name", ["v3", "v4"])
def test_inputs_that_would_broadcast_are_refused(make, ids):
    model = make()
    cache = model.new_cache()
    model(ids, cache=cache)
    with pytest.raises(ModelError, match=r"span cached and new tokens: \(2, 38\)"):
        model(ids[:, :1], torch.ones(2, 1), cache=cache)
    with pytest.raises(ModelError, match="batch of 2, not 1"):
        model(ids[:1, :1], cache=cache)
    with pytest.raises(ModelError, match="labels"):
        model(ids, labels=ids[:, 1:])
    with pytest.raises(ModelError, match="input_ids"):
        model(ids[:, :0])
